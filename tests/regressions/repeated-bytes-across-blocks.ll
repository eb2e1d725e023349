; avx512: LLVM never finished lowering a shuffle of 64 bytes
define void @kernel(ptr noalias %arg1, ptr noalias %arg3, ptr noalias %arg16, ptr noalias %arg17, ptr noalias %arg19, ptr noalias %arg22) {
block0:
  %v2 = load <128 x bfloat>, ptr %arg1, align 1
  %v4 = load <128 x bfloat>, ptr %arg3, align 1
  %v5 = fmul <128 x bfloat> %v2, %v4
  %v6 = call <128 x i16> @llvm.fptosi.sat(<128 x bfloat> %v5)
  %v7 = ashr <128 x i16> %v6, splat (i16 1)
  %v8 = icmp sgt <128 x i16> %v7, splat (i16 65408)
  %v9 = select <128 x i1> %v8, <128 x i16> %v7, <128 x i16> splat (i16 65408)
  %v10 = call <128 x i16> @llvm.smin(<128 x i16> %v9, <128 x i16> splat (i16 127))
  %v11 = trunc <128 x i16> %v10 to <128 x i8>
  %v12 = shufflevector <128 x i8> %v11, <128 x i8> poison, <192 x i32> <i32 poison, i32 0, i32 0, i32 poison, i32 2, i32 2, i32 poison, i32 4, i32 4, i32 poison, i32 6, i32 6, i32 poison, i32 8, i32 8, i32 poison, i32 10, i32 10, i32 poison, i32 12, i32 12, i32 poison, i32 14, i32 14, i32 poison, i32 16, i32 16, i32 poison, i32 18, i32 18, i32 poison, i32 20, i32 20, i32 poison, i32 22, i32 22, i32 poison, i32 24, i32 24, i32 poison, i32 26, i32 26, i32 poison, i32 28, i32 28, i32 poison, i32 30, i32 30, i32 poison, i32 32, i32 32, i32 poison, i32 34, i32 34, i32 poison, i32 36, i32 36, i32 poison, i32 38, i32 38, i32 poison, i32 40, i32 40, i32 poison, i32 42, i32 42, i32 poison, i32 44, i32 44, i32 poison, i32 46, i32 46, i32 poison, i32 48, i32 48, i32 poison, i32 50, i32 50, i32 poison, i32 52, i32 52, i32 poison, i32 54, i32 54, i32 poison, i32 56, i32 56, i32 poison, i32 58, i32 58, i32 poison, i32 60, i32 60, i32 poison, i32 62, i32 62, i32 poison, i32 64, i32 64, i32 poison, i32 66, i32 66, i32 poison, i32 68, i32 68, i32 poison, i32 70, i32 70, i32 poison, i32 72, i32 72, i32 poison, i32 74, i32 74, i32 poison, i32 76, i32 76, i32 poison, i32 78, i32 78, i32 poison, i32 80, i32 80, i32 poison, i32 82, i32 82, i32 poison, i32 84, i32 84, i32 poison, i32 86, i32 86, i32 poison, i32 88, i32 88, i32 poison, i32 90, i32 90, i32 poison, i32 92, i32 92, i32 poison, i32 94, i32 94, i32 poison, i32 96, i32 96, i32 poison, i32 98, i32 98, i32 poison, i32 100, i32 100, i32 poison, i32 102, i32 102, i32 poison, i32 104, i32 104, i32 poison, i32 106, i32 106, i32 poison, i32 108, i32 108, i32 poison, i32 110, i32 110, i32 poison, i32 112, i32 112, i32 poison, i32 114, i32 114, i32 poison, i32 116, i32 116, i32 poison, i32 118, i32 118, i32 poison, i32 120, i32 120, i32 poison, i32 122, i32 122, i32 poison, i32 124, i32 124, i32 poison, i32 126, i32 126>
  %v13 = shufflevector <96 x i8> splat (i8 11), <96 x i8> poison, <96 x i32> <i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7, i32 8, i32 9, i32 10, i32 11, i32 12, i32 13, i32 14, i32 15, i32 16, i32 17, i32 18, i32 19, i32 20, i32 21, i32 22, i32 23, i32 24, i32 25, i32 26, i32 27, i32 28, i32 29, i32 30, i32 31, i32 32, i32 33, i32 34, i32 35, i32 36, i32 37, i32 38, i32 39, i32 40, i32 41, i32 42, i32 43, i32 44, i32 45, i32 46, i32 47, i32 48, i32 49, i32 50, i32 51, i32 52, i32 53, i32 54, i32 55, i32 56, i32 57, i32 58, i32 59, i32 60, i32 61, i32 62, i32 63, i32 64, i32 65, i32 66, i32 67, i32 68, i32 69, i32 70, i32 71, i32 72, i32 73, i32 74, i32 poison, i32 76, i32 77, i32 78, i32 79, i32 80, i32 81, i32 82, i32 83, i32 84, i32 85, i32 86, i32 87, i32 88, i32 89, i32 90, i32 91, i32 92, i32 93, i32 94, i32 95>
  %v14 = call <96 x i8> @llvm.vector.partial.reduce.add(<96 x i8> %v13, <192 x i8> %v12)
  %v15 = call i8 @llvm.vector.reduce.add(<96 x i8> %v14)
  store i8 %v15, ptr %arg16, align 1
  %v18 = load <128 x i16>, ptr %arg17, align 1
  %v20 = load <128 x i16>, ptr %arg19, align 1
  %v21 = and <128 x i16> %v20, %v18
  store <128 x i16> %v21, ptr %arg22, align 1
  ret void
}
