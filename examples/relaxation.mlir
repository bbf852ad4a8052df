// Jacobi relaxation in a channel that is periodic in x, until no cell changes by as much as %eps.
!field = !stencil.field<[0,12]x[0,8]xf32>
!temp = !stencil.temp<?x?xf32>

func.func @relax(
  %u: !field {photomask.name = "u"},
  %changes: memref<?xf32> {photomask.name = "changes", photomask.default = 200},
  %eps: f32 {photomask.name = "eps", photomask.default = 1.0e-3 : f32}
) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %limit = arith.constant 200 : i32
  %large = arith.constant 1.0e30 : f32
  %last, %steps = scf.while (%change = %large, %step = %zero) : (f32, i32) -> (f32, i32) {
    %far = arith.cmpf oge, %change, %eps : f32
    %early = arith.cmpi slt, %step, %limit : i32
    %more = arith.andi %far, %early : i1
    scf.condition(%more) %change, %step : f32, i32
  } do {
  ^body(%before: f32, %done: i32):
    %old = stencil.load %u : !field -> !temp
    %ring = grid.extend %old(<[0, 0], [12, 8]>) ["periodic", "fixed"] : !temp -> !temp
    %new, %moved = stencil.apply(%in = %ring : !temp) -> (!temp, !temp) {
      %west = stencil.access %in[-1, 0] : !temp
      %east = stencil.access %in[1, 0] : !temp
      %south = stencil.access %in[0, -1] : !temp
      %north = stencil.access %in[0, 1] : !temp
      %here = stencil.access %in[0, 0] : !temp
      %quarter = arith.constant 0.25 : f32
      %along = arith.addf %west, %east : f32
      %across = arith.addf %south, %north : f32
      %sum = arith.addf %along, %across : f32
      %mean = arith.mulf %sum, %quarter : f32
      %difference = arith.subf %mean, %here : f32
      %size = math.absf %difference : f32
      stencil.return %mean, %size : f32, f32
    }
    stencil.store %new to %u(<[0, 1], [12, 7]>) : !temp to !field
    %most = grid.reduce "max" %moved(<[0, 1], [12, 7]>) : !temp -> f32
    grid.record %most to %changes : f32, memref<?xf32>
    %next = arith.addi %done, %one : i32
    scf.yield %most, %next : f32, i32
  }
  func.return
}
