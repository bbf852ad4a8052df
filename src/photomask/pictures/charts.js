// The roofline, the memory map, the ranked lines and the timeline.

function roofline(run) {
  const roof = run.roofline;
  if (!roof.flops) return card("roofline", "half", "Roofline", "No vector operation did floating-point arithmetic.", "");
  const rate = roof.flops / run.cycles;
  const limits = [["memory", roof.memory_bytes, roof.peak_memory_bytes], ["fabric", roof.fabric_bytes, roof.peak_fabric_bytes]];
  const used = limits.filter(([, bytes]) => bytes);
  const powers = used.map(([, bytes]) => Math.log10(roof.flops / bytes));
  const [left, right] = [Math.floor(Math.min(-2, ...powers)), Math.ceil(Math.max(1, ...powers))];
  const [bottom, top] = [Math.floor(Math.min(-1, Math.log10(rate) - 0.2)), 1];
  const across = (value) => 56 + (490 * (Math.log10(value) - left)) / (right - left);
  const up = (value) => 330 - (320 * (Math.log10(value) - bottom)) / (top - bottom);
  const tick = (power) => String(Number(`1e${power}`));

  const picture = svg("svg", { viewBox: "0 0 560 376" });
  for (let power = left; power <= right; power++) {
    const x = across(10 ** power);
    picture.append(svg("path", { class: "rule", d: `M${x} 10V330` }), svg("text", { x, y: 347, "text-anchor": "middle" }, tick(power)));
  }
  for (let power = bottom; power <= top; power++) {
    const y = up(10 ** power);
    picture.append(svg("path", { class: "rule", d: `M56 ${y}H546` }), svg("text", { x: 50, y: y + 4, "text-anchor": "end" }, tick(power)));
  }
  limits.forEach(([name, bytes, peak], n) => {
    const start = Math.max(10 ** left, 10 ** bottom / peak);
    const corners = [[start, start * peak], [roof.peak_flops / peak, roof.peak_flops], [10 ** right, roof.peak_flops]];
    const points = corners.map(([x, y]) => `${across(x)},${up(y)}`).join(" ");
    picture.append(svg("polyline", { points, fill: "none", stroke: hue(n), "stroke-width": 2 }));
    if (!bytes) return;
    const [cx, cy, intensity] = [across(roof.flops / bytes), up(rate), (roof.flops / bytes).toPrecision(3)];
    picture.append(svg("circle", { cx, cy, r: 6, fill: hue(n) }, svg("title", {}, `${intensity} flops a byte of ${name}`)));
  });
  picture.append(
    svg("text", { x: 540, y: up(roof.peak_flops) - 7, "text-anchor": "end" }, `f32 multiply-add: ${roof.peak_flops} flops a cycle`),
    svg("text", { x: 301, y: 368, "text-anchor": "middle" }, "flops a byte"),
    svg("text", { transform: "translate(12 170) rotate(-90)", "text-anchor": "middle" }, "flops a cycle"),
  );
  const caption = `PE (${roof.x}, ${roof.y}) did most: ${rate.toPrecision(3)} flops a cycle, ${percent(rate, roof.peak_flops)} of peak. Vector operations only.`;
  const key = legend(limits.map(([name, , peak], n) => [hue(n), `${name}: ${peak} bytes a cycle`]));
  return card("roofline", "half", "Roofline", caption, html("div", {}, picture, key));
}

const bytesOf = (kind) => kind.parts.reduce((sum, [, size]) => sum + size, 0);

function memoryMap(run) {
  const labels = run.classes.map((kind) => `${kind.source}: ${counted(kind.pes, "PE")}, ${whole(bytesOf(kind))} bytes`);
  const [menu, box] = chooser("class of PE", labels, (n) => {
    const parts = run.classes[n].parts.map(([name, size, address], index) => [address === null ? GREY : hue(index), size, name, address]);
    const rows = parts
      .toSorted((a, b) => b[1] - a[1])
      .map(([color, size, name, address]) => [
        [swatch(color), name],
        address === null ? "" : `0x${address.toString(16).padStart(4, "0")}`,
        whole(size),
        percent(size, run.memory_bytes),
      ]);
    const columns = [["name", "code"], ["address", "number"], ["bytes", "number"], ["share", "number"]];
    return [stack(parts, run.memory_bytes), table(columns, rows)];
  });
  const some = run.class_count > labels.length ? ` These are the ${labels.length} fullest of ${whole(run.class_count)} classes.` : "";
  return card("memory", "", "Memory map", `The ${whole(run.memory_bytes)} bytes of a PE, with variables in order of address.${some}`, box, menu);
}

function rankedLines(run) {
  const rows = run.lines.map(({ place, text, cycles }) => {
    const edge = percent(cycles, run.lines[0].cycles);
    const style = `background:linear-gradient(90deg,var(--tint) ${edge},transparent ${edge})`;
    return [html("span", { class: "share", style }, percent(cycles, run.line_cycles)), whole(cycles), place, text];
  });
  const columns = [["share", ""], ["cycles", "number"], ["line", ""], ["source", "code"]];
  return card("lines", "", "CSL lines by cycles", "Busy cycles, summed over all PEs.", table(columns, rows));
}

function lanesOf(spans, cycles, zoom) {
  const threads = [...new Set(spans.map((span) => span.thread))].sort((a, b) => (a ?? -1) - (b ?? -1));
  const names = [...new Set(spans.map((span) => span.name))];
  const first = spans[0].start;
  const last = Math.max(first + 1, ...spans.map((span) => span.end ?? span.start));
  const [width, height] = [1150 * zoom, 26 * threads.length + 22];
  const across = (cycle) => 96 + ((width - 100) * (Math.min(cycle, last) - first)) / (last - first);
  const picture = svg("svg", { viewBox: `0 0 ${width} ${height}`, style: `width:${100 * zoom}%` });
  const rough = Math.max(1, (last - first) / (8 * zoom));
  const step = [1, 2, 5, 10].map((n) => n * 10 ** Math.floor(Math.log10(rough))).find((n) => n >= rough);
  for (let cycle = Math.ceil(first / step) * step; cycle <= last; cycle += step) {
    const x = across(cycle);
    picture.append(svg("path", { class: "rule", d: `M${x} 0V${height - 8}` }), svg("text", { x: x - 4, y: height - 4, "text-anchor": "end" }, whole(cycle)));
  }
  threads.forEach((thread, n) => picture.append(svg("text", { y: 26 * n + 15 }, thread === null ? "tasks" : `microthread ${thread}`)));
  for (const { thread, name, place, start, end } of spans) {
    const [x, y] = [across(start), 26 * threads.indexOf(thread)];
    const length = Math.max(across(end ?? cycles) - x - 0.5, 0.5);
    const title = `${name} (${place}) at cycle ${whole(start)}: ${end === null ? "no end recorded" : counted(end - start, "cycle")}`;
    picture.append(svg("rect", { x, y, width: length, height: 21, rx: 2, fill: hue(names.indexOf(name)) }, svg("title", {}, title)));
    if (length > 7 * name.length + 6) picture.append(svg("text", { class: "label", x: x + 4, y: y + 15 }, name));
  }
  return [html("div", { class: "scroll" }, picture), legend(names.map((name, n) => [hue(n), name]))];
}

function timeline(run) {
  const byPe = new Map();
  for (const [x, y, thread, name, place, start, end] of run.spans.toSorted((a, b) => a[1] - b[1] || a[0] - b[0])) {
    const pe = `PE (${x}, ${y})`;
    if (!byPe.has(pe)) byPe.set(pe, []);
    byPe.get(pe).push({ thread, name, place, start, end });
  }
  if (!byPe.size) return card("timeline", "", "Timeline", "No task ran on the PEs in the middle or at the corners.", "");
  const [pes, zooms] = [[...byPe.keys()], [1, 4, 16, 64]];
  const zoomMenu = html("select", { "aria-label": "zoom" }, ...zooms.map((zoom) => html("option", {}, `zoom ×${zoom}`)));
  const draw = (n) => lanesOf(byPe.get(pes[n]), run.cycles, zooms[zoomMenu.selectedIndex]);
  const [menu, box] = chooser("PE", pes, draw, Math.max(0, pes.indexOf(`PE (${run.width >> 1}, ${run.height >> 1})`)));
  zoomMenu.onchange = menu.onchange;
  const caption = "The first tasks and asynchronous operations of PEs in the middle and at the corners, in cycles.";
  return card("timeline", "", "Timeline", caption, box, menu, zoomMenu);
}
