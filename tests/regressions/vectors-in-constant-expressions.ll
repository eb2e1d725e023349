; sse4: a vector in a constant expression stayed unfit
define void @kernel(ptr %p, i1 %c) {
entry:
  %x = load <4 x i64>, ptr %p, align 8
  br i1 %c, label %other, label %join
other:
  br label %join
join:
  %k = phi <4 x i64> [ bitcast (<8 x float> <float 1.0, float 2.0, float 3.0, float 4.0, float 5.0, float 6.0, float 7.0, float 8.0> to <4 x i64>), %entry ], [ %x, %other ]
  %y = add <4 x i64> %k, bitcast (<8 x i32> <i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7, i32 8> to <4 x i64>)
  store <4 x i64> %y, ptr %p, align 8
  ret void
}
