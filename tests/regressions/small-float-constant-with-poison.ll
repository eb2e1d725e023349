; sse2: the constant was recast whole, as if it came across an ABI
define void @kernel(ptr noalias %out) {
  store <3 x bfloat> <bfloat poison, bfloat 0xR3F80, bfloat 0xR8000>, ptr %out, align 1
  ret void
}
