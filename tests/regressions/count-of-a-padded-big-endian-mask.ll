; big-endian: the padding lane was counted in place of the first
define i32 @kernel(ptr %flags) {
  %mask = load <3 x i1>, ptr %flags, align 1
  %ones = zext <3 x i1> %mask to <3 x i32>
  %count = call i32 @llvm.vector.reduce.add(<3 x i32> %ones)
  ret i32 %count
}
