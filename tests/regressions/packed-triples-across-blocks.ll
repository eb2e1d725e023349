; avx512: LLVM never finished lowering a shuffle of 64 bytes
define void @kernel(ptr noalias %arg1, ptr noalias %arg3, ptr %arg7, ptr %arg15, ptr noalias %arg27, ptr noalias %arg31) {
block0:
  %v2 = load <48 x i24>, ptr %arg1, align 1
  %v4 = load <48 x i24>, ptr %arg3, align 1
  %v5 = and <48 x i24> %v2, %v4
  %v6 = uitofp <48 x i24> %v5 to <48 x float>
  %v8 = shufflevector <48 x float> %v6, <48 x float> poison, <16 x i32> <i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7, i32 8, i32 9, i32 10, i32 11, i32 12, i32 13, i32 14, i32 15>
  store <16 x float> %v8, ptr %arg7, align 1
  %v9 = shufflevector <48 x float> %v6, <48 x float> poison, <16 x i32> <i32 16, i32 17, i32 18, i32 19, i32 20, i32 21, i32 22, i32 23, i32 24, i32 25, i32 26, i32 27, i32 28, i32 29, i32 30, i32 31>
  %v10 = getelementptr float, ptr %arg7, i32 16
  store <16 x float> %v9, ptr %v10, align 1
  %v11 = shufflevector <48 x float> %v6, <48 x float> poison, <16 x i32> <i32 32, i32 33, i32 34, i32 35, i32 36, i32 37, i32 38, i32 39, i32 40, i32 41, i32 42, i32 43, i32 44, i32 45, i32 46, i32 47>
  %v12 = getelementptr float, ptr %arg7, i32 32
  store <16 x float> %v11, ptr %v12, align 1
  %v13 = add <48 x i24> %v5, <i24 32768, i24 4, i24 5854563, i24 12440793, i24 4194304, i24 8388608, i24 16776960, i24 1413505, i24 16777213, i24 255, i24 2, i24 2, i24 16777215, i24 8388607, i24 128, i24 12846633, i24 2410227, i24 7369891, i24 8388607, i24 8388607, i24 1048575, i24 16777215, i24 15, i24 8388607, i24 16515072, i24 7, i24 3489087, i24 131072, i24 8388607, i24 0, i24 16777213, i24 8388608, i24 8, i24 16777152, i24 8388608, i24 1048576, i24 8388608, i24 9500809, i24 16777213, i24 8388607, i24 8388607, i24 2, i24 32, i24 7, i24 399917, i24 8388607, i24 6, i24 8388608>
  %v14 = sitofp <48 x i24> %v13 to <48 x float>
  %v16 = shufflevector <48 x float> %v14, <48 x float> poison, <8 x i32> <i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7>
  store <8 x float> %v16, ptr %arg15, align 1
  %v17 = shufflevector <48 x float> %v14, <48 x float> poison, <8 x i32> <i32 8, i32 9, i32 10, i32 11, i32 12, i32 13, i32 14, i32 15>
  %v18 = getelementptr float, ptr %arg15, i32 8
  store <8 x float> %v17, ptr %v18, align 1
  %v19 = shufflevector <48 x float> %v14, <48 x float> poison, <8 x i32> <i32 16, i32 17, i32 18, i32 19, i32 20, i32 21, i32 22, i32 23>
  %v20 = getelementptr float, ptr %arg15, i32 16
  store <8 x float> %v19, ptr %v20, align 1
  %v21 = shufflevector <48 x float> %v14, <48 x float> poison, <8 x i32> <i32 24, i32 25, i32 26, i32 27, i32 28, i32 29, i32 30, i32 31>
  %v22 = getelementptr float, ptr %arg15, i32 24
  store <8 x float> %v21, ptr %v22, align 1
  %v23 = shufflevector <48 x float> %v14, <48 x float> poison, <8 x i32> <i32 32, i32 33, i32 34, i32 35, i32 36, i32 37, i32 38, i32 39>
  %v24 = getelementptr float, ptr %arg15, i32 32
  store <8 x float> %v23, ptr %v24, align 1
  %v25 = shufflevector <48 x float> %v14, <48 x float> poison, <8 x i32> <i32 40, i32 41, i32 42, i32 43, i32 44, i32 45, i32 46, i32 47>
  %v26 = getelementptr float, ptr %arg15, i32 40
  store <8 x float> %v25, ptr %v26, align 1
  %v28 = load <48 x i24>, ptr %arg27, align 1
  %v29 = icmp ult <48 x i24> %v5, %v28
  %v30 = zext <48 x i1> %v29 to <48 x i8>
  store <48 x i8> %v30, ptr %arg31, align 1
  ret void
}
