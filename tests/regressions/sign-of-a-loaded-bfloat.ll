; avx2: LLVM failed on the sign bit of a bfloat that it had loaded
define void @kernel(ptr noalias %a, ptr noalias %b, ptr noalias %out) {
  %x = load <3 x bfloat>, ptr %a, align 1
  %y = load bfloat, ptr %b, align 1
  %signs = insertelement <3 x bfloat> poison, bfloat %y, i32 0
  %r = call <3 x bfloat> @llvm.copysign(<3 x bfloat> %x, <3 x bfloat> %signs)
  store <3 x bfloat> %r, ptr %out, align 1
  ret void
}
