func.func @buckets(%hashes: !llvm.ptr, %size: i32) {
  %x = llvm.load %hashes {alignment = 4} : !llvm.ptr -> vector<100xi32>
  %sizes = vector.broadcast %size : i32 to vector<100xi32>
  %y = arith.remui %x, %sizes : vector<100xi32>
  llvm.store %y, %hashes {alignment = 4} : vector<100xi32>, !llvm.ptr
  return
}
