; What every kernel's wrapper shares: it is the C function that Python calls. It binds keywords,
; unpacks each argument into a slot, runs the kernel's own checks, and calls it without the GIL.
; Python code runs only to word a refusal, or to convert a rare kind of number.

; kernel.py and wrapper.py mirror these two.
%Plan = type {
  i64,  ; 0: the number of parameters
  ptr,  ; 1: a letter for each: p for a pointer, i for an integer, f for a float
  i64,  ; 2: a letter for the result: those, u for unsigned, b for a bool or n for none
  ptr,  ; 3: i64 check(slots, detail), which gives 0, or the number of the check that failed
  ptr,  ; 4: void call(slots), which leaves the result in the first slot
  ptr,  ; 5: a dict from names to places
  ptr,  ; 6: misbound(*arguments, **keywords), which raises
  ptr,  ; 7: convert(place, argument), which gives an int or a float, or raises
  ptr,  ; 8: refuse(check, detail, slots), which raises
  ptr,  ; 9: the types that count as floats, in a tuple
  ptr,  ; 10: numpy.ndarray, if its fields may be read directly
  ptr   ; 11: None
}
%Slot = type {
  i64,      ; 0: the integer, the double or the address
  i64,      ; 1: a buffer's bytes
  i64,      ; 2: its element, as @element_code gives it
  i64,      ; 3: whether it is read-only
  %Buffer,  ; 4: the view to release, if its owner is not null
  ptr       ; 5: the argument
}

; The starts of Py_buffer, PyObject, and NumPy 2's PyArrayObject_fields and PyArray_Descr.
%Buffer = type { ptr, ptr, i64, i64, i32, i32, ptr, ptr, ptr, ptr, ptr }
%Object = type { i64, ptr }
%Array = type { %Object, ptr, i32, ptr, ptr, ptr, ptr, i32 }
%Dtype = type { %Object, ptr, i8, i8, i8, i8, i32, i64, i64 }

@name = private constant [7 x i8] c"kernel\00"
@place_and_object = private constant [3 x i8] c"LO\00"
@three_integers = private constant [4 x i8] c"LLL\00"
; A PyMethodDef with METH_FASTCALL | METH_KEYWORDS.
@lanefit.method = constant { ptr, ptr, i32, ptr } { ptr @name, ptr @enter, i32 130, ptr null }

; `self` is a tuple that starts with the plan's address.
define private ptr @enter(ptr %self, ptr %arguments, i64 %positional, ptr %keywords) {
start:
  %detail = alloca i64
  %address = call ptr @PyTuple_GetItem(ptr %self, i64 0)
  %plan = call ptr @PyLong_AsVoidPtr(ptr %address)
  %count = load i64, ptr %plan
  %room = add i64 %count, 1
  %slots = alloca %Slot, i64 %room
  %bound = call i1 @bind(ptr %plan, ptr %slots, ptr %arguments, i64 %positional, ptr %keywords)
  br i1 %bound, label %each, label %misbound

misbound:
  %misbound.at = getelementptr %Plan, ptr %plan, i32 0, i32 6
  %raiser = load ptr, ptr %misbound.at
  %raised = call ptr @PyObject_Vectorcall(ptr %raiser, ptr %arguments, i64 %positional, ptr %keywords)
  ret ptr %raised

each:
  %place = phi i64 [0, %start], [%next, %unpack]
  %all = icmp eq i64 %place, %count
  br i1 %all, label %check, label %unpack

unpack:
  %slot = getelementptr %Slot, ptr %slots, i64 %place
  %unpacked = call i1 @unpack(ptr %plan, i64 %place, ptr %slot)
  %next = add i64 %place, 1
  br i1 %unpacked, label %each, label %finish

check:
  %check.at = getelementptr %Plan, ptr %plan, i32 0, i32 3
  %checker = load ptr, ptr %check.at
  %failed = call i64 %checker(ptr %slots, ptr %detail)
  %passed = icmp eq i64 %failed, 0
  br i1 %passed, label %run, label %refuse

refuse:
  %refuse.at = getelementptr %Plan, ptr %plan, i32 0, i32 8
  %refuser = load ptr, ptr %refuse.at
  %figure = load i64, ptr %detail
  call ptr (ptr, ptr, ...) @PyObject_CallFunction(ptr %refuser, ptr @three_integers, i64 %failed, i64 %figure, ptr %slots)
  br label %finish

run:
  %call.at = getelementptr %Plan, ptr %plan, i32 0, i32 4
  %caller = load ptr, ptr %call.at
  %thread = call ptr @PyEval_SaveThread()
  call void %caller(ptr %slots)
  call void @PyEval_RestoreThread(ptr %thread)
  %boxed = call ptr @box(ptr %plan, ptr %slots)
  br label %finish

finish:
  %result = phi ptr [null, %unpack], [null, %refuse], [%boxed, %run]
  call void @release(ptr %slots, i64 %place)
  ret ptr %result
}

; Puts each argument in its slot. Gives false unless every parameter gets exactly one.
define private i1 @bind(ptr %plan, ptr %slots, ptr %arguments, i64 %positional, ptr %keywords) {
start:
  %count = load i64, ptr %plan
  %has_keywords = icmp ne ptr %keywords, null
  br i1 %has_keywords, label %count_keywords, label %compare

count_keywords:
  %size = call i64 @PyTuple_Size(ptr %keywords)
  br label %compare

compare:
  %named = phi i64 [0, %start], [%size, %count_keywords]
  %given = add i64 %positional, %named
  %enough = icmp eq i64 %given, %count
  br i1 %enough, label %clear, label %no

clear:  ; There is one slot more than there are parameters.
  %cleared = phi i64 [0, %compare], [%following, %clear]
  %stale = getelementptr %Slot, ptr %slots, i64 %cleared, i32 5
  store ptr null, ptr %stale
  %following = add i64 %cleared, 1
  %more = icmp ult i64 %following, %count
  br i1 %more, label %clear, label %each

each:
  %n = phi i64 [0, %clear], [%next, %put]
  %all = icmp eq i64 %n, %count
  br i1 %all, label %yes, label %locate

locate:
  %is_positional = icmp ult i64 %n, %positional
  br i1 %is_positional, label %put, label %look_up

look_up:
  %index = sub i64 %n, %positional
  %name = call ptr @PyTuple_GetItem(ptr %keywords, i64 %index)
  %places.at = getelementptr %Plan, ptr %plan, i32 0, i32 5
  %places = load ptr, ptr %places.at
  %found = call ptr @PyDict_GetItem(ptr %places, ptr %name)
  %is_known = icmp ne ptr %found, null
  br i1 %is_known, label %by_name, label %no

by_name:
  %wanted = call i64 @PyLong_AsSsize_t(ptr %found)
  %occupant.at = getelementptr %Slot, ptr %slots, i64 %wanted, i32 5
  %occupant = load ptr, ptr %occupant.at
  %is_free = icmp eq ptr %occupant, null
  br i1 %is_free, label %put, label %no

put:
  %place = phi i64 [%n, %locate], [%wanted, %by_name]
  %from = getelementptr ptr, ptr %arguments, i64 %n
  %argument = load ptr, ptr %from
  %to = getelementptr %Slot, ptr %slots, i64 %place, i32 5
  store ptr %argument, ptr %to
  %next = add i64 %n, 1
  br label %each

yes:
  ret i1 true
no:
  ret i1 false
}

; Fills a slot from its argument. Gives false once an exception is set.
define private i1 @unpack(ptr %plan, i64 %place, ptr %slot) {
  %argument.at = getelementptr %Slot, ptr %slot, i32 0, i32 5
  %argument = load ptr, ptr %argument.at
  %kinds.at = getelementptr %Plan, ptr %plan, i32 0, i32 1
  %kinds = load ptr, ptr %kinds.at
  %kind.at = getelementptr i8, ptr %kinds, i64 %place
  %kind = load i8, ptr %kind.at
  %taken = call i1 @take(ptr %plan, i8 %kind, ptr %argument, ptr %slot)
  br i1 %taken, label %yes, label %convert

convert:
  call void @PyErr_Clear()
  %convert.at = getelementptr %Plan, ptr %plan, i32 0, i32 7
  %converter = load ptr, ptr %convert.at
  %number = call ptr (ptr, ptr, ...) @PyObject_CallFunction(ptr %converter, ptr @place_and_object, i64 %place, ptr %argument)
  %raised = icmp eq ptr %number, null
  br i1 %raised, label %no, label %again

again:
  call i1 @take(ptr %plan, i8 %kind, ptr %number, ptr %slot)
  call void @Py_DecRef(ptr %number)
  br label %yes

yes:
  ret i1 true
no:
  ret i1 false
}

define private i1 @take(ptr %plan, i8 %kind, ptr %argument, ptr %slot) {
  %owner.at = getelementptr %Slot, ptr %slot, i32 0, i32 4, i32 1
  store ptr null, ptr %owner.at
  switch i8 %kind, label %pointer [i8 105, label %integer  i8 102, label %float]  ; i, f

integer:
  %whole = call i64 @PyLong_AsLongLong(ptr %argument)
  store i64 %whole, ptr %slot
  %maybe_failed = icmp eq i64 %whole, -1
  br i1 %maybe_failed, label %unless_failed, label %yes

float:
  %reals.at = getelementptr %Plan, ptr %plan, i32 0, i32 9
  %reals = load ptr, ptr %reals.at
  %answer = call i32 @PyObject_IsInstance(ptr %argument, ptr %reals)
  %is_real = icmp eq i32 %answer, 1
  br i1 %is_real, label %real, label %no

real:
  %double = call double @PyFloat_AsDouble(ptr %argument)
  store double %double, ptr %slot
  br label %unless_failed

unless_failed:
  %error = call ptr @PyErr_Occurred()
  %succeeded = icmp eq ptr %error, null
  ret i1 %succeeded

pointer:
  %none.at = getelementptr %Plan, ptr %plan, i32 0, i32 11
  %none = load ptr, ptr %none.at
  %is_none = icmp eq ptr %argument, %none
  br i1 %is_none, label %null, label %object

null:
  call void @describe(ptr %slot, ptr null, i64 0, i64 0, i1 false)
  br label %yes

object:
  %ndarray.at = getelementptr %Plan, ptr %plan, i32 0, i32 10
  %ndarray = load ptr, ptr %ndarray.at
  %knows_arrays = icmp ne ptr %ndarray, null
  br i1 %knows_arrays, label %test_type, label %buffer

test_type:
  %type.at = getelementptr %Object, ptr %argument, i32 0, i32 1
  %type = load ptr, ptr %type.at
  %derives = call i32 @PyType_IsSubtype(ptr %type, ptr %ndarray)
  %is_array = icmp ne i32 %derives, 0
  br i1 %is_array, label %array, label %buffer

array:
  %took_array = call i1 @take_array(ptr %argument, ptr %slot)
  ret i1 %took_array

buffer:
  %took_buffer = call i1 @take_buffer(ptr %argument, ptr %slot)
  ret i1 %took_buffer

yes:
  ret i1 true
no:
  ret i1 false
}

; NumPy spells out a format for each view that it gives, and gives none of dates.
define private i1 @take_array(ptr %array, ptr %slot) {
start:
  %flags.at = getelementptr %Array, ptr %array, i32 0, i32 7
  %flags = load i32, ptr %flags.at
  %dtype.at = getelementptr %Array, ptr %array, i32 0, i32 6
  %dtype = load ptr, ptr %dtype.at
  %itemsize.at = getelementptr %Dtype, ptr %dtype, i32 0, i32 8
  %itemsize = load i64, ptr %itemsize.at
  %rank.at = getelementptr %Array, ptr %array, i32 0, i32 2
  %rank = load i32, ptr %rank.at
  %shape.at = getelementptr %Array, ptr %array, i32 0, i32 3
  %shape = load ptr, ptr %shape.at
  br label %each_axis

each_axis:
  %axis = phi i32 [0, %start], [%next, %multiply]
  %bytes = phi i64 [%itemsize, %start], [%more, %multiply]
  %all = icmp eq i32 %axis, %rank
  br i1 %all, label %finish, label %multiply

multiply:
  %length.at = getelementptr i64, ptr %shape, i32 %axis
  %length = load i64, ptr %length.at
  %more = mul i64 %bytes, %length
  %next = add i32 %axis, 1
  br label %each_axis

finish:
  %letter.at = getelementptr %Dtype, ptr %dtype, i32 0, i32 3
  %own_letter = load i8, ptr %letter.at
  %traits.at = getelementptr %Dtype, ptr %dtype, i32 0, i32 7
  %traits = load i64, ptr %traits.at
  %has_objects = trunc i64 %traits to i1  ; NPY_ITEM_REFCOUNT
  %letter = select i1 %has_objects, i8 79, i8 %own_letter  ; O
  %order.at = getelementptr %Dtype, ptr %dtype, i32 0, i32 4
  %order = load i8, ptr %order.at
  %element = call i64 @element_code(i8 %order, i8 %letter, i64 %itemsize)
  %data.at = getelementptr %Array, ptr %array, i32 0, i32 1
  %data = load ptr, ptr %data.at
  %writeable = and i32 %flags, 1024  ; NPY_ARRAY_WRITEABLE
  %is_read_only = icmp eq i32 %writeable, 0
  call void @describe(ptr %slot, ptr %data, i64 %bytes, i64 %element, i1 %is_read_only)
  %is_contiguous = trunc i32 %flags to i1  ; NPY_ARRAY_C_CONTIGUOUS
  ret i1 %is_contiguous
}

define private i1 @take_buffer(ptr %object, ptr %slot) {
  %view = getelementptr %Slot, ptr %slot, i32 0, i32 4
  %status = call i32 @PyObject_GetBuffer(ptr %object, ptr %view, i32 60)  ; C_CONTIGUOUS | FORMAT
  %failed = icmp ne i32 %status, 0
  br i1 %failed, label %no, label %read_format

read_format:
  %format.at = getelementptr %Buffer, ptr %view, i32 0, i32 6
  %stated = load ptr, ptr %format.at
  %is_unstated = icmp eq ptr %stated, null
  %format = select i1 %is_unstated, ptr @name, ptr %stated  ; any letter will do for bytes
  %order = load i8, ptr %format
  %is_order = icmp ule i8 %order, 64  ; ! < = > @, and digits and &, come before the letters
  %is_pointer = icmp eq i8 %order, 38  ; &
  %is_prefix = xor i1 %is_order, %is_pointer
  %skipped = zext i1 %is_prefix to i64
  %letter.at = getelementptr i8, ptr %format, i64 %skipped
  %letter = load i8, ptr %letter.at
  %itemsize.at = getelementptr %Buffer, ptr %view, i32 0, i32 3
  %itemsize = load i64, ptr %itemsize.at
  %element = call i64 @element_code(i8 %order, i8 %letter, i64 %itemsize)
  %data = load ptr, ptr %view
  %bytes.at = getelementptr %Buffer, ptr %view, i32 0, i32 2
  %bytes = load i64, ptr %bytes.at
  %read_only.at = getelementptr %Buffer, ptr %view, i32 0, i32 4
  %read_only = load i32, ptr %read_only.at
  %is_read_only = icmp ne i32 %read_only, 0
  call void @describe(ptr %slot, ptr %data, i64 %bytes, i64 %element, i1 %is_read_only)
  ret i1 true

no:
  ret i1 false
}

; From the letters of NumPy and of the struct module: 0 for what fits anything, -1 for objects
; and pointers, else the bytes of a number, plus 256 for a float and 512 for the wrong byte order.
define private i64 @element_code(i8 %order, i8 %letter, i64 %itemsize) {
start:
  switch i8 %letter, label %integer [
    i8 101, label %float  i8 102, label %float  i8 100, label %float  i8 103, label %float  ; e f d g
    i8 70, label %complex  i8 68, label %complex  i8 71, label %complex  i8 90, label %complex  ; F D G Z
    i8 86, label %any  i8 84, label %any  i8 83, label %any  i8 115, label %any  i8 85, label %any  ; V T S s U
    i8 79, label %objects  i8 80, label %objects  i8 122, label %objects  i8 38, label %objects  ; O P z &
  ]

integer:
  %is_byte = icmp eq i64 %itemsize, 1
  br i1 %is_byte, label %any, label %number

float:
  %float_code = add i64 %itemsize, 256
  br label %number

complex:
  %half = lshr i64 %itemsize, 1
  %complex_code = add i64 %half, 256
  br label %number

number:
  %code = phi i64 [%itemsize, %integer], [%float_code, %float], [%complex_code, %complex]
  %is_big = icmp eq i8 %order, 62  ; >
  %is_network = icmp eq i8 %order, 33  ; !
  %is_swapped = or i1 %is_big, %is_network
  %swapped = select i1 %is_swapped, i64 512, i64 0
  %marked = or i64 %code, %swapped
  ret i64 %marked

any:
  ret i64 0
objects:
  ret i64 -1
}

define private void @describe(ptr %slot, ptr %data, i64 %bytes, i64 %element, i1 %is_read_only) {
  store ptr %data, ptr %slot
  %bytes.at = getelementptr %Slot, ptr %slot, i32 0, i32 1
  store i64 %bytes, ptr %bytes.at
  %element.at = getelementptr %Slot, ptr %slot, i32 0, i32 2
  store i64 %element, ptr %element.at
  %read_only.at = getelementptr %Slot, ptr %slot, i32 0, i32 3
  %read_only = zext i1 %is_read_only to i64
  store i64 %read_only, ptr %read_only.at
  ret void
}

define private ptr @box(ptr %plan, ptr %slot) {
  %bits = load i64, ptr %slot
  %kind.at = getelementptr %Plan, ptr %plan, i32 0, i32 2
  %kind = load i64, ptr %kind.at
  switch i64 %kind, label %none [
    i64 105, label %signed  i64 117, label %unsigned  i64 102, label %float  ; i u f
    i64 98, label %bool  i64 112, label %pointer  ; b p
  ]

signed:
  %integer = call ptr @PyLong_FromLongLong(i64 %bits)
  ret ptr %integer

pointer:
  %is_null = icmp eq i64 %bits, 0
  br i1 %is_null, label %none, label %unsigned

unsigned:
  %natural = call ptr @PyLong_FromUnsignedLongLong(i64 %bits)
  ret ptr %natural

float:
  %double = bitcast i64 %bits to double
  %real = call ptr @PyFloat_FromDouble(double %double)
  ret ptr %real

bool:
  %truth = call ptr @PyBool_FromLong(i64 %bits)
  ret ptr %truth

none:
  %none.at = getelementptr %Plan, ptr %plan, i32 0, i32 11
  %nothing = load ptr, ptr %none.at
  call void @Py_IncRef(ptr %nothing)
  ret ptr %nothing
}

; PyBuffer_Release does nothing to a view without an owner.
define private void @release(ptr %slots, i64 %count) {
start:
  br label %each

each:
  %place = phi i64 [0, %start], [%next, %one]
  %all = icmp eq i64 %place, %count
  br i1 %all, label %done, label %one

one:
  %view = getelementptr %Slot, ptr %slots, i64 %place, i32 4
  call void @PyBuffer_Release(ptr %view)
  %next = add i64 %place, 1
  br label %each

done:
  ret void
}

declare ptr @PyBool_FromLong(i64)
declare void @PyBuffer_Release(ptr)
declare ptr @PyDict_GetItem(ptr, ptr)
declare void @PyErr_Clear()
declare ptr @PyErr_Occurred()
declare void @PyEval_RestoreThread(ptr)
declare ptr @PyEval_SaveThread()
declare double @PyFloat_AsDouble(ptr)
declare ptr @PyFloat_FromDouble(double)
declare i64 @PyLong_AsLongLong(ptr)
declare i64 @PyLong_AsSsize_t(ptr)
declare ptr @PyLong_AsVoidPtr(ptr)
declare ptr @PyLong_FromLongLong(i64)
declare ptr @PyLong_FromUnsignedLongLong(i64)
declare ptr @PyObject_CallFunction(ptr, ptr, ...)
declare i32 @PyObject_GetBuffer(ptr, ptr, i32)
declare i32 @PyObject_IsInstance(ptr, ptr)
declare ptr @PyObject_Vectorcall(ptr, ptr, i64, ptr)
declare ptr @PyTuple_GetItem(ptr, i64)
declare i64 @PyTuple_Size(ptr)
declare i32 @PyType_IsSubtype(ptr, ptr)
declare void @Py_DecRef(ptr)
declare void @Py_IncRef(ptr)
