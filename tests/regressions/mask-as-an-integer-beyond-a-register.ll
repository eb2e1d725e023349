; sse4: the words of this integer were joined in a vector that no register holds
define void @kernel(ptr noalias %out, ptr noalias %in) {
  %lanes = load <256 x i32>, ptr %in, align 1
  %mask = icmp slt <256 x i32> %lanes, splat (i32 7)
  %bits = bitcast <256 x i1> %mask to i256
  store i256 %bits, ptr %out, align 1
  ret void
}
