; avx512: the load is folded into a shuffle with the same mask, which then reads every lane
define void @kernel(ptr noalias %flags, ptr noalias %words, ptr noalias %out) {
  %bytes = load <16 x i8>, ptr %flags, align 1
  %mask = icmp slt <16 x i8> %bytes, zeroinitializer
  %some = call <16 x i32> @llvm.masked.load.v16i32.p0(ptr align 4 %words, <16 x i1> %mask, <16 x i32> zeroinitializer)
  %even = shufflevector <16 x i32> %some, <16 x i32> poison, <16 x i32> <i32 0, i32 0, i32 2, i32 2, i32 4, i32 4, i32 6, i32 6, i32 8, i32 8, i32 10, i32 10, i32 12, i32 12, i32 14, i32 14>
  %kept = select <16 x i1> %mask, <16 x i32> %even, <16 x i32> zeroinitializer
  store <16 x i32> %kept, ptr %out, align 4
  ret void
}
