; sse4: a slice was given the whole mask
define void @kernel(ptr noalias %a, ptr noalias %masks, ptr noalias %out) {
entry:
  %start = load <64 x i64>, ptr %a, align 1
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  %sum = phi <64 x i64> [ %start, %entry ], [ %new, %loop ]
  %at = getelementptr i64, ptr %masks, i32 %i
  %bits = load i64, ptr %at, align 1
  %mask = bitcast i64 %bits to <64 x i1>
  %term = select <64 x i1> %mask, <64 x i64> %sum, <64 x i64> splat (i64 7)
  %new = add <64 x i64> %sum, %term
  %next = add i32 %i, 1
  %again = icmp ult i32 %next, 40
  br i1 %again, label %loop, label %done
done:
  store <64 x i64> %new, ptr %out, align 1
  ret void
}
