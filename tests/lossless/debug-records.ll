target triple = "x86_64-unknown-linux-gnu"

define void @f(ptr %p, i32 %n) !dbg !4 {
entry:
  %slot = alloca i32, !DIAssignID !12
    #dbg_assign(i1 poison, !7, !DIExpression(), !12, ptr %slot, !DIExpression(), !9)
    #dbg_declare(ptr %p, !8, !DIExpression(DW_OP_deref), !9)
  call void @escape(ptr %slot), !dbg !9
  br label %loop, !dbg !9
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
    #dbg_label(!11, !9)
    #dbg_value(!DIArgList(i32 %i, i32 %n, i32 3), !7, !DIExpression(DW_OP_LLVM_arg, 0, DW_OP_LLVM_arg, 1, DW_OP_plus, DW_OP_LLVM_arg, 2, DW_OP_plus, DW_OP_stack_value), !9)
  %x = load <12 x i32>, ptr %p, align 4, !dbg !9, !tbaa !13
    #dbg_value(<12 x i32> %x, !8, !DIExpression(), !9)
  %y = add nsw <12 x i32> %x, %x, !dbg !10
  store <12 x i32> %y, ptr %p, align 4, !dbg !10, !tbaa !13
    #dbg_value(!{}, !7, !DIExpression(), !9)
    #dbg_value(ptr @escape, !8, !DIExpression(), !9)
  %next = add i32 %i, 1
  %more = icmp slt i32 %next, %n
  br i1 %more, label %loop, label %done, !dbg !10, !prof !16, !llvm.loop !17
done:
  ret void, !dbg !10
}

declare !dbg !19 void @escape(ptr)

!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!2, !3}
!0 = distinct !DICompileUnit(language: DW_LANG_C11, file: !1, emissionKind: FullDebug)
!1 = !DIFile(filename: "k.c", directory: "")
!2 = !{i32 2, !"Debug Info Version", i32 3}
!3 = !{i32 7, !"debug-info-assignment-tracking", i1 true}
!4 = distinct !DISubprogram(name: "f", file: !1, line: 1, type: !5, spFlags: DISPFlagDefinition, unit: !0)
!5 = !DISubroutineType(types: !{null})
!6 = !DIBasicType(name: "int", size: 32, encoding: DW_ATE_signed)
!7 = !DILocalVariable(name: "i", scope: !4, type: !6)
!8 = !DILocalVariable(name: "x", scope: !4, type: !6)
!9 = !DILocation(line: 2, column: 3, scope: !4)
!10 = !DILocation(line: 3, column: 5, scope: !4)
!11 = !DILabel(scope: !4, name: "top", file: !1, line: 2)
!12 = distinct !DIAssignID()
!13 = !{!14, !14, i64 0}
!14 = !{!"int", !15, i64 0}
!15 = !{!"root"}
!16 = !{!"branch_weights", i32 9, i32 1}
!17 = distinct !{!17, !18}
!18 = !{!"llvm.loop.mustprogress"}
!19 = !DISubprogram(name: "escape", file: !1, type: !5, spFlags: 0)
