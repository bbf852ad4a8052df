builtin.module attributes {wafer.target = "wse3", wafer.integer_limit = 2147483647 : i64, decomp.mapping = #decomp.mapping<[-2,5]x[0,4]x[0,11] tile [1, 1, 11] axes [0, 1]>} {
  tile.field "arg0" <[-4,5]x[-4,4]x[-4,12]> holds <[-2,5]x[0,3]x[0,11]> in <[0,1]x[0,1]x[0,11]> writes <[0,4]x[0,3]x[0,10]>
  tile.field "arg1" <[-4,5]x[-4,4]x[-4,12]> holds <[-2,5]x[0,3]x[0,11]> in <[0,1]x[0,1]x[0,11]> writes <[0,4]x[0,3]x[0,10]>
  tile.field "arg2" <[0,4]x[0,4]x[0,10]> holds <[0,4]x[1,4]x[0,10]> in <[0,1]x[0,1]x[0,10]>
  tile.scalar "arg3" default 2.500000e-01 : f32
  tile.scalar "arg4" default 4 : index
  fabric.link "east" colors 0, 1 send_queue 2 receive_queue 3 task 8
  fabric.link "west" colors 2, 3 send_queue 4 receive_queue 5 task 9
  fabric.link "north" colors 4, 5 send_queue 3 receive_queue 2 task 10
  tasks.scheduler task 11
  tasks.memory "a" argument 0 : !tile.buffer<[0,1]x[0,1]x[0,11]>
  tasks.memory "b" argument 1 : !tile.buffer<[0,1]x[0,1]x[0,11]>
  tasks.memory "speed" argument 2 : !tile.buffer<[0,1]x[0,1]x[0,10]>
  tasks.memory "dt" argument 3 : f32
  tasks.memory "steps" argument 4 : index
  tasks.memory "scratch0" : !tile.buffer<[0,10]>
  tasks.memory "scratch1" : !tile.buffer<[0,4]>
  tasks.memory "scratch2" : !tile.buffer<[0,4]>
  tasks.memory "scratch3" : !tile.buffer<[0,4]>
  tasks.memory "scratch4" : !tile.buffer<[0,4]>
  tasks.memory "scratch5" : !tile.buffer<[0,4]>
  tasks.variable "t" : index
  tasks.variable "now" : !tile.buffer<[0,1]x[0,1]x[0,11]>
  tasks.variable "old" : !tile.buffer<[0,1]x[0,1]x[0,11]>
  tasks.variable "z" : i16
  tasks.variable "minus_h2" : f32
  tasks.variable "inside" : i1
  tasks.variable "length" : i16
  tasks.stage "start" {
    %0 = tasks.get @dt : f32
    %1 = tasks.get @dt : f32
    %h2 = arith.mulf %1, %0 : f32
    %minus_h2 = arith.negf %h2 : f32
    tasks.set [@minus_h2] = %minus_h2 : f32
    %2 = arith.constant 10 : i16
    %3 = tasks.get @speed : !tile.buffer<[0,1]x[0,1]x[0,10]>
    %speed = dsd.view %3[0] length %2 : !tile.buffer<[0,1]x[0,1]x[0,10]>
    %4 = tasks.get @scratch0 : !tile.buffer<[0,10]>
    %speed_yp1 = dsd.view %4[0] length %2 : !tile.buffer<[0,10]>
    fabric.shift "north" %speed to %speed_yp1 length %2
    tasks.await 1 then @received_south
  }
  tasks.stage "received_south" {
    %0 = arith.constant 2 : index
    %pe_x = fabric.position 0
    %inside = arith.cmpi sge, %pe_x, %0 : index
    %1 = arith.constant 6 : index
    %inside_1 = arith.cmpi slt, %pe_x, %1 : index
    %2 = arith.constant 3 : index
    %pe_y = fabric.position 1
    %inside_2 = arith.cmpi slt, %pe_y, %2 : index
    %inside_3 = arith.andi %inside, %inside_1 : i1
    %inside_4 = arith.andi %inside_3, %inside_2 : i1
    tasks.set [@inside] = %inside_4 : i1
    %3 = arith.constant 0 : index
    %4 = tasks.get @a : !tile.buffer<[0,1]x[0,1]x[0,11]>
    %5 = tasks.get @b : !tile.buffer<[0,1]x[0,1]x[0,11]>
    tasks.set [@t, @now, @old] = %3, %4, %5 : index, !tile.buffer<[0,1]x[0,1]x[0,11]>, !tile.buffer<[0,1]x[0,1]x[0,11]>
    tasks.goto @step_loop
  }
  tasks.stage "step_loop" {
    %0 = tasks.get @steps : index
    %1 = tasks.get @t : index
    %2 = arith.cmpi slt, %1, %0 : index
    tasks.branch %2, @next_step, @after_step_loop
  }
  tasks.stage "next_step" {
    tasks.step @begin_step
  }
  tasks.stage "begin_step" {
    %0 = arith.constant 0 : i16
    tasks.set [@z] = %0 : i16
    tasks.goto @chunk_loop
  }
  tasks.stage "chunk_loop" {
    %0 = arith.constant 10 : i16
    %1 = tasks.get @z : i16
    %2 = arith.cmpi slt, %1, %0 : i16
    tasks.branch %2, @begin_chunk, @after_chunk_loop
  }
  tasks.stage "begin_chunk" {
    %0 = arith.constant 10 : i16
    %1 = tasks.get @z : i16
    %2 = arith.subi %0, %1 : i16
    %3 = arith.constant 4 : i16
    %length = arith.minsi %2, %3 : i16
    tasks.set [@length] = %length : i16
    %4 = tasks.get @now : !tile.buffer<[0,1]x[0,1]x[0,11]>
    %5 = tasks.get @z : i16
    %6 = tasks.get @length : i16
    %now = dsd.view %4[%5 + 0] length %6 : !tile.buffer<[0,1]x[0,1]x[0,11]>
    %7 = tasks.get @scratch1 : !tile.buffer<[0,4]>
    %8 = tasks.get @length : i16
    %now_xm1 = dsd.view %7[0] length %8 : !tile.buffer<[0,4]>
    %9 = tasks.get @length : i16
    fabric.shift "east" %now to %now_xm1 length %9
    %10 = tasks.get @now : !tile.buffer<[0,1]x[0,1]x[0,11]>
    %11 = tasks.get @z : i16
    %12 = tasks.get @length : i16
    %now_1 = dsd.view %10[%11 + 0] length %12 : !tile.buffer<[0,1]x[0,1]x[0,11]>
    %13 = tasks.get @scratch2 : !tile.buffer<[0,4]>
    %14 = tasks.get @length : i16
    %now_xp1 = dsd.view %13[0] length %14 : !tile.buffer<[0,4]>
    %15 = tasks.get @length : i16
    fabric.shift "west" %now_1 to %now_xp1 length %15
    %16 = tasks.get @inside : i1
    scf.if %16 {
      %17 = tasks.get @scratch3 : !tile.buffer<[0,4]>
      %18 = tasks.get @length : i16
      %partial = dsd.view %17[0] length %18 : !tile.buffer<[0,4]>
      %19 = tasks.get @scratch0 : !tile.buffer<[0,10]>
      %20 = tasks.get @z : i16
      %21 = tasks.get @length : i16
      %speed_yp1 = dsd.view %19[%20 + 0] length %21 : !tile.buffer<[0,10]>
      dsd.issue %partial = "fabss" %speed_yp1 : !dsd.view
      %22 = arith.constant 0 : i16
      %23 = arith.constant 1 : i16
      %24 = tasks.get @length : i16
      scf.for %cell = %22 to %24 step %23 : i16 {
        %25 = tasks.get @scratch3 : !tile.buffer<[0,4]>
        %partial_1 = dsd.load %25[%cell + 0] : !tile.buffer<[0,4]>
        %root = math.sqrt %partial_1 : f32
        %26 = tasks.get @scratch3 : !tile.buffer<[0,4]>
        dsd.store %26[%cell + 0] = %root : !tile.buffer<[0,4]>
      }
    }
    tasks.await 2 then @received_east_west
  }
  tasks.stage "received_east_west" {
    %0 = tasks.get @scratch1 : !tile.buffer<[0,4]>
    %1 = tasks.get @length : i16
    %now_xm1 = dsd.view %0[0] length %1 : !tile.buffer<[0,4]>
    %2 = tasks.get @scratch4 : !tile.buffer<[0,4]>
    %3 = tasks.get @length : i16
    %now_xm2 = dsd.view %2[0] length %3 : !tile.buffer<[0,4]>
    %4 = tasks.get @length : i16
    fabric.shift "east" %now_xm1 to %now_xm2 length %4
    %5 = tasks.get @inside : i1
    scf.if %5 {
      %6 = tasks.get @scratch5 : !tile.buffer<[0,4]>
      %7 = tasks.get @length : i16
      %partial = dsd.view %6[0] length %7 : !tile.buffer<[0,4]>
      %8 = tasks.get @now : !tile.buffer<[0,1]x[0,1]x[0,11]>
      %9 = tasks.get @z : i16
      %10 = tasks.get @length : i16
      %now_zp1 = dsd.view %8[%9 + 1] length %10 : !tile.buffer<[0,1]x[0,1]x[0,11]>
      %11 = tasks.get @scratch2 : !tile.buffer<[0,4]>
      %12 = tasks.get @length : i16
      %now_xp1 = dsd.view %11[0] length %12 : !tile.buffer<[0,4]>
      dsd.issue %partial = "fadds" %now_zp1, %now_xp1 : !dsd.view, !dsd.view
      %13 = tasks.get @scratch5 : !tile.buffer<[0,4]>
      %14 = tasks.get @length : i16
      %partial_1 = dsd.view %13[0] length %14 : !tile.buffer<[0,4]>
      %15 = arith.constant 2.500000e-01 : f32
      dsd.issue %partial_1 = "fmuls" %partial_1, %15 : !dsd.view, f32
    }
    tasks.await 1 then @received_west
  }
  tasks.stage "received_west" {
    %0 = tasks.get @inside : i1
    scf.if %0 {
      %1 = tasks.get @scratch5 : !tile.buffer<[0,4]>
      %2 = tasks.get @length : i16
      %partial = dsd.view %1[0] length %2 : !tile.buffer<[0,4]>
      %3 = tasks.get @scratch4 : !tile.buffer<[0,4]>
      %4 = tasks.get @length : i16
      %now_xm2 = dsd.view %3[0] length %4 : !tile.buffer<[0,4]>
      %5 = arith.constant 5.000000e-01 : f32
      dsd.issue %partial = "fmacs" %partial, %now_xm2, %5 : !dsd.view, !dsd.view, f32
      %6 = tasks.get @scratch3 : !tile.buffer<[0,4]>
      %7 = tasks.get @length : i16
      %partial_1 = dsd.view %6[0] length %7 : !tile.buffer<[0,4]>
      %8 = tasks.get @scratch5 : !tile.buffer<[0,4]>
      %9 = tasks.get @length : i16
      %partial_2 = dsd.view %8[0] length %9 : !tile.buffer<[0,4]>
      dsd.issue %partial_1 = "fmuls" %partial_1, %partial_2 : !dsd.view, !dsd.view
      %10 = tasks.get @scratch3 : !tile.buffer<[0,4]>
      %11 = tasks.get @length : i16
      %partial_3 = dsd.view %10[0] length %11 : !tile.buffer<[0,4]>
      %12 = tasks.get @old : !tile.buffer<[0,1]x[0,1]x[0,11]>
      %13 = tasks.get @z : i16
      %14 = tasks.get @length : i16
      %old = dsd.view %12[%13 + 0] length %14 : !tile.buffer<[0,1]x[0,1]x[0,11]>
      %15 = tasks.get @minus_h2 : f32
      dsd.issue %partial_3 = "fmacs" %old, %partial_3, %15 : !dsd.view, !dsd.view, f32
      %16 = tasks.get @old : !tile.buffer<[0,1]x[0,1]x[0,11]>
      %17 = tasks.get @z : i16
      %18 = tasks.get @length : i16
      %old_1 = dsd.view %16[%17 + 0] length %18 : !tile.buffer<[0,1]x[0,1]x[0,11]>
      %19 = tasks.get @scratch3 : !tile.buffer<[0,4]>
      %20 = tasks.get @length : i16
      %partial_4 = dsd.view %19[0] length %20 : !tile.buffer<[0,4]>
      dsd.issue %old_1 = "fnegs" %partial_4 : !dsd.view
    }
    %21 = arith.constant 4 : i16
    %22 = tasks.get @z : i16
    %23 = arith.addi %22, %21 : i16
    tasks.set [@z] = %23 : i16
    tasks.goto @chunk_loop
  }
  tasks.stage "after_chunk_loop" {
    %0 = arith.constant 1 : index
    %1 = tasks.get @t : index
    %2 = arith.addi %1, %0 : index
    %3 = tasks.get @now : !tile.buffer<[0,1]x[0,1]x[0,11]>
    %4 = tasks.get @old : !tile.buffer<[0,1]x[0,1]x[0,11]>
    tasks.set [@t, @now, @old] = %2, %4, %3 : index, !tile.buffer<[0,1]x[0,1]x[0,11]>, !tile.buffer<[0,1]x[0,1]x[0,11]>
    tasks.defer @step_loop
  }
  tasks.stage "after_step_loop" {
    tasks.finish
  }
}
