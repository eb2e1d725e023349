; avx512: LLVM could not select the extension of a piece whose upper half was padding
define void @kernel(ptr noalias %a, ptr noalias %b, ptr noalias %out) {
  %x = load <12 x float>, ptr %a, align 1
  %twice = fadd nnan <12 x float> %x, %x
  %bits = bitcast <12 x float> %twice to <12 x i32>
  %y = load <12 x i32>, ptr %b, align 1
  %mixed = xor <12 x i32> %y, %bits
  %r = call <12 x i32> @llvm.smul.fix.sat(<12 x i32> %bits, <12 x i32> %mixed, i32 7)
  store <12 x i32> %r, ptr %out, align 1
  ret void
}
