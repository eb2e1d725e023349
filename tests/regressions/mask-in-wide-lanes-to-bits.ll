; big-endian: the mask went through a vector that does not fit
define void @kernel(ptr noalias %arg1, ptr noalias %out4) {
  %v2 = load <16 x bfloat>, ptr %arg1, align 64
  %v3 = fcmp uge <16 x bfloat> %v2, splat (bfloat bitcast (i16 0 to bfloat))
  %v4 = shufflevector <16 x i1> %v3, <16 x i1> poison, <16 x i32> <i32 7, i32 6, i32 1, i32 14, i32 7, i32 8, i32 1, i32 12, i32 12, i32 6, i32 14, i32 15, i32 3, i32 11, i32 4, i32 10>
  store <16 x i1> %v4, ptr %out4, align 1
  ret void
}
