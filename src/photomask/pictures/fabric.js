// Pictures that are laid out as the fabric is.

const COLD = [238, 242, 247];

function shade(stops, level) {
  const position = level * (stops.length - 1);
  const below = Math.min(Math.floor(position), stops.length - 2);
  const mixed = stops[below].map((low, n) => Math.round(low + (stops[below + 1][n] - low) * (position - below)));
  return `rgb(${mixed})`;
}

function heatMap(run, id, title, caption, warm) {
  const { cells, mean, most } = run.maps[id];
  const [rows, columns, stops] = [cells.length, cells[0].length, [COLD, ...warm]];
  const fit = Math.min(350 / columns, 250 / rows);
  const side = Math.max(1, Math.floor(fit));
  const gap = side >= 6 ? 1 : 0;
  const style = `width:${columns * (gap ? side : fit)}px;min-height:8px;min-width:8px`;
  const canvas = html("canvas", { width: columns * side, height: rows * side, style, role: "img", "aria-label": title });
  const pen = canvas.getContext("2d");
  cells.forEach((row, y) =>
    row.forEach((value, x) => {
      pen.fillStyle = shade(stops, value / (most || 1));
      pen.fillRect(x * side, y * side, side - gap, side - gap);
    }),
  );

  const overall = `mean ${percent(mean, run.cycles)} of the run`;
  const reading = html("p", { class: "reading" }, overall);
  canvas.onmouseleave = () => (reading.textContent = overall);
  canvas.onmousemove = (event) => {
    const within = (share, count) => Math.max(0, Math.min(count - 1, Math.floor(share * count)));
    const x = within(event.offsetX / canvas.clientWidth, columns);
    const y = within(event.offsetY / canvas.clientHeight, rows);
    const where = `${run.block > 1 ? "from " : ""}PE (${x * run.block}, ${y * run.block})`;
    reading.textContent = `${where}: ${counted(cells[y][x], "cycle")}, ${percent(cells[y][x], run.cycles)}`;
  };
  const ramp = html("div", { style: `background:linear-gradient(90deg,${stops.map((stop) => `rgb(${stop})`)})` });
  const scale = html("div", { class: "scale" }, "0%", ramp, percent(most, run.cycles));
  const coarse = run.block > 1 ? ` A cell is the largest of ${run.block}×${run.block} PEs.` : "";
  return card(id, "third", title, caption + coarse, html("div", {}, html("div", { class: "plot" }, canvas), scale, reading));
}

// By the bit of a direction.
const SIDES = [["west", -1, 0], ["east", 1, 0], ["south", 0, 1], ["north", 0, -1], ["ramp", 0, 0]];
const RAMP = 16;
const sidesOf = (bits) => SIDES.filter((_, bit) => (bits >> bit) & 1);
const namesOf = (bits) => sidesOf(bits).map(([name]) => name).join("+") || "as before";

// One colour in one router, whose lane crosses at (x, y). `lane` is that point's offset in the PE.
function routeAt(x, y, lane, positions, color, title) {
  const group = svg("g", { stroke: color, fill: color, "stroke-width": 1.6 }, svg("title", {}, title));
  positions.forEach(([rx, tx], position) => {
    const dashes = position ? { "stroke-dasharray": "2 3" } : {};
    for (const [bits, leaves] of [[rx, false], [tx, true]]) {
      for (const [, dx, dy] of sidesOf(bits & ~RAMP)) {
        const [ex, ey] = [x + dx * (40 - dx * lane), y + dy * (40 - dy * lane)];
        group.append(svg("line", { x1: x, y1: y, x2: ex, y2: ey, ...dashes }));
        const barb = (turn) => `${ex - 6 * dx + 3 * turn * dy},${ey - 6 * dy + 3 * turn * dx}`;
        if (leaves) group.append(svg("polygon", { points: `${ex},${ey} ${barb(1)} ${barb(-1)}`, stroke: "none" }));
      }
    }
  });
  if (positions.some(([, tx]) => tx & RAMP)) group.append(svg("circle", { cx: x, cy: y, r: 3.6, fill: "var(--card)" }));
  if (positions.some(([rx]) => rx & RAMP)) group.append(svg("circle", { cx: x, cy: y, r: 2 }));
  return group;
}

function routes(run) {
  const { colors, configs } = run.routes;
  const ids = Object.keys(colors);
  if (!ids.length) return card("routes", "half", "Routes", "This program was compiled with no routes here.", "");
  const [rows, columns] = [colors[ids[0]].length, colors[ids[0]][0].length];
  const sizes = [5, 12, 32].filter((_, n, all) => !n || Math.max(rows, columns) > all[n - 1]);
  const windows = sizes.map((size) => [Math.min(size, columns), Math.min(size, rows)]);
  let [[width, height], shown] = [windows[0], ids];
  const draw = () => {
    const picture = svg("svg", { viewBox: `0 0 ${80 * width} ${80 * height}`, style: `max-width:${160 * width}px;margin-inline:auto` });
    for (let y = 0; y < height; y++) {
      for (let x = 0; x < width; x++) {
        picture.append(svg("rect", { x: 80 * x + 8, y: 80 * y + 8, width: 64, height: 64, rx: 7, fill: "var(--page)" }));
        shown.forEach((id, n) => {
          const positions = configs[colors[id][y][x]];
          if (!positions) return;
          const lane = (n - (shown.length - 1) / 2) * Math.min(12, 54 / shown.length);
          const steps = positions.filter(([rx, tx]) => rx | tx).map(([rx, tx]) => `${namesOf(rx)} → ${namesOf(tx)}`);
          const title = `PE (${x}, ${y}), colour ${id}: ${steps.join("; then ")}`;
          picture.append(routeAt(80 * x + 40 + lane, 80 * y + 40 + lane, lane, positions, hue(ids.indexOf(id)), title));
        });
      }
    }
    return [picture, legend(shown.map((id) => [hue(ids.indexOf(id)), id]))];
  };
  const [colorMenu, box] = chooser("colour", ["all colours", ...ids.map((id) => `colour ${id}`)], (n) => {
    shown = n ? [ids[n - 1]] : ids;
    return draw();
  });
  const sizeMenu = html("select", { "aria-label": "PEs" }, ...windows.map((size) => html("option", {}, `${size.join("×")} PEs`)));
  sizeMenu.onchange = () => {
    [width, height] = windows[sizeMenu.selectedIndex];
    colorMenu.onchange();
  };
  const caption = "As compiled, from the north-west corner. ● sends, ○ receives; dashes are other switch positions.";
  return card("routes", "half", "Routes", caption, box, colorMenu, sizeMenu);
}
