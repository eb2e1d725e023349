; wasm: LLVM cannot round a scalar to bfloat there
define void @kernel(ptr noalias %a, ptr noalias %b, ptr noalias %sum, ptr noalias %out) {
  %x = load <3 x bfloat>, ptr %a, align 1
  %total = call bfloat @llvm.vector.reduce.fadd(bfloat 0xR0000, <3 x bfloat> %x)
  store bfloat %total, ptr %sum, align 1
  %y = load <3 x i64>, ptr %b, align 1
  %rounded = uitofp <3 x i64> %y to <3 x bfloat>
  store <3 x bfloat> %rounded, ptr %out, align 1
  ret void
}
