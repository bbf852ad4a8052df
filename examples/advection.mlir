// Upwind advection along x and y, with a little mixing along z. The two fields take turns, so the
// newest values end in arg0 after an even number of steps, and in arg1 after an odd number.
//
//   photomask run examples/advection.mlir --check

!field = !stencil.field<[-1,12]x[-1,10]x[-1,17]xf32>
!temp = !stencil.temp<?x?x?xf32>

func.func public @advection(%a: !field, %b: !field, %courant: f32, %steps: index) {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %last:2 = scf.for %t = %zero to %steps step %one iter_args(%now = %a, %next = %b) -> (!field, !field) {
    %old = stencil.load %now : !field -> !temp
    %new = stencil.apply(%u = %old : !temp, %c = %courant : f32) -> (!temp) {
      %here = stencil.access %u[0, 0, 0] : !temp
      %west = stencil.access %u[-1, 0, 0] : !temp
      %north = stencil.access %u[0, -1, 0] : !temp
      %below = stencil.access %u[0, 0, -1] : !temp
      %above = stencil.access %u[0, 0, 1] : !temp
      %twice = arith.addf %here, %here : f32
      %upwind = arith.addf %west, %north : f32
      %inflow = arith.subf %upwind, %twice : f32
      %carried = arith.mulf %c, %inflow : f32
      %column = arith.addf %below, %above : f32
      %curvature = arith.subf %column, %twice : f32
      %mixing = arith.constant 0.1 : f32
      %mixed = arith.mulf %mixing, %curvature : f32
      %change = arith.addf %carried, %mixed : f32
      %result = arith.addf %here, %change : f32
      stencil.return %result : f32
    }
    stencil.store %new to %next(<[0, 0, 0], [12, 10, 16]>) : !temp to !field
    scf.yield %next, %now : !field, !field
  }
  func.return
}
