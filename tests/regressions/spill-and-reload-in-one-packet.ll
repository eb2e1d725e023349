; hvx: a reload in its spill's packet gave the old value
define void @kernel(ptr noalias %arg1, ptr noalias %arg4, ptr noalias %arg14, ptr noalias %arg22, ptr noalias %arg26, ptr noalias %arg32, ptr %arg42, ptr noalias %arg48, ptr noalias %arg55) {
block0:
  %v2 = load <37 x i4>, ptr %arg1, align 1
  %v3 = freeze <37 x i4> %v2
  %v5 = load i8, ptr %arg4, align 1
  %v6 = and i8 %v5, 7
  %v7 = zext i8 %v6 to i16
  %v8 = add i16 %v7, 1
  %v9 = mul i16 %v8, 1
  %v10 = add i16 %v9, 0
  br label %block11
block11:
  %v13 = phi i16 [ 0, %block0 ], [ %v30, %block11 ]
  %v15 = sext i16 %v13 to i32
  %v16 = mul nsw i32 %v15, 19
  %v17 = getelementptr i8, ptr %arg14, i32 %v16
  %v18 = load <37 x i4>, ptr %v17, align 1
  %v19 = freeze <37 x i4> %v3
  %v20 = or <37 x i4> %v19, %v19
  %v21 = zext <37 x i4> %v18 to <37 x i8>
  %v23 = sext i16 %v13 to i32
  %v24 = mul nsw i32 %v23, 37
  %v25 = getelementptr i8, ptr %arg22, i32 %v24
  store <37 x i8> %v21, ptr %v25, align 1
  %v27 = sext i16 %v13 to i32
  %v28 = mul nsw i32 %v27, 19
  %v29 = getelementptr i8, ptr %arg26, i32 %v28
  %v30 = add nsw i16 %v13, 1
  %v31 = icmp slt i16 %v13, %v10
  br i1 %v31, label %block11, label %block12
block12:
  %v33 = load i8, ptr %arg32, align 1
  %v34 = and i8 %v33, 7
  %v35 = zext i8 %v34 to i16
  %v36 = add i16 %v35, 1
  %v37 = mul i16 %v36, 1
  %v38 = add i16 %v37, 5
  br label %block39
block39:
  %v41 = phi i16 [ 5, %block12 ], [ %v59, %block39 ]
  %v43 = sext i16 %v41 to i64
  %v44 = mul nsw i64 %v43, 74
  %v45 = getelementptr i8, ptr %arg42, i64 %v44
  %v46 = load <37 x half>, ptr %v45, align 1
  %v47 = call <37 x i4> @llvm.fptosi.sat(<37 x half> %v46)
  %v49 = sext i16 %v41 to i64
  %v50 = mul nsw i64 %v49, 19
  %v51 = getelementptr i8, ptr %arg48, i64 %v50
  %v52 = load <37 x i4>, ptr %v51, align 1
  %v53 = add nuw <37 x i4> %v47, %v52
  %v54 = sext <37 x i4> %v53 to <37 x i8>
  %v56 = sext i16 %v41 to i64
  %v57 = mul nsw i64 %v56, 38
  %v58 = getelementptr i8, ptr %arg55, i64 %v57
  store <37 x i8> %v54, ptr %v58, align 1
  %v59 = add nsw i16 %v41, 1
  %v60 = icmp uge i16 %v59, %v38
  br i1 %v60, label %block40, label %block39
block40:
  ret void
}
