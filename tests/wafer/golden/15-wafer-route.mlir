builtin.module attributes {wafer.target = "wse3", wafer.integer_limit = 2147483647 : i64, decomp.mapping = #decomp.mapping<[-2,5]x[0,4]x[0,11] tile [1, 1, 11] axes [0, 1]>} {
  func.func @wave(%a: !tile.buffer<[0,1]x[0,1]x[0,11]>, %b: !tile.buffer<[0,1]x[0,1]x[0,11]>, %speed: !tile.buffer<[0,1]x[0,1]x[0,10]>, %dt: f32, %steps: index) {
    %scratch0 = tile.alloc : !tile.buffer<[0,10]>
    %scratch1 = tile.alloc : !tile.buffer<[0,4]>
    %scratch2 = tile.alloc : !tile.buffer<[0,4]>
    %scratch3 = tile.alloc : !tile.buffer<[0,4]>
    %scratch4 = tile.alloc : !tile.buffer<[0,4]>
    %scratch5 = tile.alloc : !tile.buffer<[0,4]>
    %zero = arith.constant 0 : index
    %one = arith.constant 1 : index
    %half = arith.constant 5.000000e-01 : f32
    %quarter = arith.constant 2.500000e-01 : f32
    %h2 = arith.mulf %dt, %dt : f32
    %minus_h2 = arith.negf %h2 : f32
    %0 = arith.constant 10 : i16
    %speed_1 = dsd.view %speed[0] length %0 : !tile.buffer<[0,1]x[0,1]x[0,10]>
    %speed_yp1 = dsd.view %scratch0[0] length %0 : !tile.buffer<[0,10]>
    fabric.shift "north" %speed_1 to %speed_yp1 length %0
    fabric.await
    %1 = arith.constant 2 : index
    %pe_x = fabric.position 0
    %inside = arith.cmpi sge, %pe_x, %1 : index
    %2 = arith.constant 6 : index
    %inside_1 = arith.cmpi slt, %pe_x, %2 : index
    %3 = arith.constant 3 : index
    %pe_y = fabric.position 1
    %inside_2 = arith.cmpi slt, %pe_y, %3 : index
    %4 = arith.constant 0 : i16
    %5 = arith.constant 4 : i16
    %inside_3 = arith.andi %inside, %inside_1 : i1
    %inside_4 = arith.andi %inside_3, %inside_2 : i1
    %6 = arith.constant 1 : i16
    %end, %end_1 = scf.for %t = %zero to %steps step %one iter_args(%now = %a, %old = %b) -> (!tile.buffer<[0,1]x[0,1]x[0,11]>, !tile.buffer<[0,1]x[0,1]x[0,11]>) {
      scf.for %z = %4 to %0 step %5 : i16 {
        %7 = arith.subi %0, %z : i16
        %length = arith.minsi %7, %5 : i16
        %now_1 = dsd.view %now[%z + 0] length %length : !tile.buffer<[0,1]x[0,1]x[0,11]>
        %now_xm1 = dsd.view %scratch1[0] length %length : !tile.buffer<[0,4]>
        fabric.shift "east" %now_1 to %now_xm1 length %length
        %now_2 = dsd.view %now[%z + 0] length %length : !tile.buffer<[0,1]x[0,1]x[0,11]>
        %now_xp1 = dsd.view %scratch2[0] length %length : !tile.buffer<[0,4]>
        fabric.shift "west" %now_2 to %now_xp1 length %length
        scf.if %inside_4 {
          %partial = dsd.view %scratch3[0] length %length : !tile.buffer<[0,4]>
          %speed_yp1_1 = dsd.view %scratch0[%z + 0] length %length : !tile.buffer<[0,10]>
          dsd.issue %partial = "fabss" %speed_yp1_1 : !dsd.view
          scf.for %cell = %4 to %length step %6 : i16 {
            %partial_1 = dsd.load %scratch3[%cell + 0] : !tile.buffer<[0,4]>
            %root = math.sqrt %partial_1 : f32
            dsd.store %scratch3[%cell + 0] = %root : !tile.buffer<[0,4]>
          }
        }
        fabric.await
        %now_xm1_1 = dsd.view %scratch1[0] length %length : !tile.buffer<[0,4]>
        %now_xm2 = dsd.view %scratch4[0] length %length : !tile.buffer<[0,4]>
        fabric.shift "east" %now_xm1_1 to %now_xm2 length %length
        scf.if %inside_4 {
          %partial_2 = dsd.view %scratch5[0] length %length : !tile.buffer<[0,4]>
          %now_zp1 = dsd.view %now[%z + 1] length %length : !tile.buffer<[0,1]x[0,1]x[0,11]>
          %now_xp1_1 = dsd.view %scratch2[0] length %length : !tile.buffer<[0,4]>
          dsd.issue %partial_2 = "fadds" %now_zp1, %now_xp1_1 : !dsd.view, !dsd.view
          %partial_3 = dsd.view %scratch5[0] length %length : !tile.buffer<[0,4]>
          dsd.issue %partial_3 = "fmuls" %partial_3, %quarter : !dsd.view, f32
        }
        fabric.await
        scf.if %inside_4 {
          %partial_4 = dsd.view %scratch5[0] length %length : !tile.buffer<[0,4]>
          %now_xm2_1 = dsd.view %scratch4[0] length %length : !tile.buffer<[0,4]>
          dsd.issue %partial_4 = "fmacs" %partial_4, %now_xm2_1, %half : !dsd.view, !dsd.view, f32
          %partial_5 = dsd.view %scratch3[0] length %length : !tile.buffer<[0,4]>
          %partial_6 = dsd.view %scratch5[0] length %length : !tile.buffer<[0,4]>
          dsd.issue %partial_5 = "fmuls" %partial_5, %partial_6 : !dsd.view, !dsd.view
          %partial_7 = dsd.view %scratch3[0] length %length : !tile.buffer<[0,4]>
          %old_1 = dsd.view %old[%z + 0] length %length : !tile.buffer<[0,1]x[0,1]x[0,11]>
          dsd.issue %partial_7 = "fmacs" %old_1, %partial_7, %minus_h2 : !dsd.view, !dsd.view, f32
          %old_2 = dsd.view %old[%z + 0] length %length : !tile.buffer<[0,1]x[0,1]x[0,11]>
          %partial_8 = dsd.view %scratch3[0] length %length : !tile.buffer<[0,4]>
          dsd.issue %old_2 = "fnegs" %partial_8 : !dsd.view
        }
      }
      scf.yield %old, %now : !tile.buffer<[0,1]x[0,1]x[0,11]>, !tile.buffer<[0,1]x[0,1]x[0,11]>
    } {tile.time_loop}
    func.return
  }
  tile.field "arg0" <[-4,5]x[-4,4]x[-4,12]> holds <[-2,5]x[0,3]x[0,11]> in <[0,1]x[0,1]x[0,11]> writes <[0,4]x[0,3]x[0,10]>
  tile.field "arg1" <[-4,5]x[-4,4]x[-4,12]> holds <[-2,5]x[0,3]x[0,11]> in <[0,1]x[0,1]x[0,11]> writes <[0,4]x[0,3]x[0,10]>
  tile.field "arg2" <[0,4]x[0,4]x[0,10]> holds <[0,4]x[1,4]x[0,10]> in <[0,1]x[0,1]x[0,10]>
  tile.scalar "arg3" default 2.500000e-01 : f32
  tile.scalar "arg4" default 4 : index
  fabric.link "east" colors 0, 1 send_queue 2 receive_queue 3 task 8
  fabric.link "west" colors 2, 3 send_queue 4 receive_queue 5 task 9
  fabric.link "north" colors 4, 5 send_queue 3 receive_queue 2 task 10
  tasks.scheduler task 11
}
