// Several results side by side.

const MOST_BARS = 12;
const results = rowsOf(data.results);
const names = Object.keys(data.results);
const legal = results.filter((row) => row.legal);
// The columns before `legal` say what was asked for, and those after it what came of it.
const settings = names.slice(0, names.indexOf("legal")).filter((name) => name !== "folder");
const varying = settings.filter((name) => new Set(data.results[name]).size > 1);
const described = (row) => varying.map((name) => (["model", "chip"].includes(name) ? "" : `${name} `) + cell(row[name]));
const tellsApart = new Set(results.map((row) => described(row).join())).size === results.length && varying.length > 0;
const label = (row) => (tellsApart ? described(row).join(", ") : row.folder);

function facts() {
  const same = settings.filter((name) => !varying.includes(name) && cell(results[0][name]) !== "");
  find("#facts").textContent = [
    `${count(legal.length)} legal, ${count(results.length - legal.length)} not`,
    ...same.map((name) => `${name} ${cell(results[0][name])}`),
  ].join(" · ");
}

function scatter() {
  if (!legal.length) return hide("scatter");
  const numeric = names.filter((name) => isNumeric(legal, name));
  const x = chooser(find("#axes"), "x", numeric, "latency_cycles", show);
  const y = chooser(find("#axes"), "y", numeric, "energy_pj", show);
  const colour = chooser(find("#axes"), "colour", ["nothing", ...varying], varying[0], show);
  function scale(name) {
    const values = legal.map((row) => row[name]);
    const wide = values.every((value) => value > 0) && greatest(values) > 20 * Math.min(...values);
    return axis(name, { type: wide ? "log" : "linear", exponentformat: "SI" });
  }
  function show() {
    const groups = new Map();
    for (const row of legal) {
      const key = cell(row[colour.value] ?? null);
      (groups.get(key) ?? groups.set(key, []).get(key)).push(row);
    }
    const few = groups.size <= 2 * PALETTE.length;
    const traces = [...(few ? groups : [["", legal]])].map(([name, rows], index) => ({
      name: plain(name), mode: "markers", x: rows.map((row) => row[x.value]), y: rows.map((row) => row[y.value]),
      marker: { size: 9, opacity: 0.85, color: PALETTE[index % PALETTE.length], symbol: index < PALETTE.length ? "circle" : "diamond" },
      text: rows.map((row) => [`<b>${plain(row.folder)}</b>`, ...described(row).map(plain)].join("<br>")),
      hovertemplate: "%{text}<br>%{x:,.4~r}, %{y:,.4~r}<extra></extra>",
    }));
    return draw("scatter", traces, { showlegend: traces.length > 1, xaxis: scale(x.value), yaxis: scale(y.value) });
  }
  return show();
}

function ranking(id, figure, bound, unit) {
  if (!legal.length) return hide(id);
  const best = [...legal].sort((a, b) => a[figure] - b[figure]).slice(0, MOST_BARS);
  const places = best.map((_, place) => place);
  const ticktext = best.map(label).map((text) => plain(text.length > 48 ? `…${text.slice(-47)}` : text));
  find(`#${id}-note`).textContent = `${legal.length > MOST_BARS ? `The lowest ${MOST_BARS}. ` : ""}A stroke marks the lower bound.`;
  const shared = { y: places, hovertemplate: `%{x:,.0f} ${unit}<extra></extra>` };
  const traces = [
    { ...shared, type: "bar", orientation: "h", x: best.map((row) => row[figure]), marker: { color: "#7fa9d8" } },
    { ...shared, mode: "markers", x: best.map((row) => row[bound]), marker: { symbol: "line-ns-open", size: 14, color: "#1c2430", line: { width: 2 } } },
  ];
  return draw(id, traces, {
    xaxis: axis(unit, { exponentformat: "SI" }),
    yaxis: axis("", { tickvals: places, ticktext, range: [best.length - 0.5, -0.5], showgrid: false, ticklabelstandoff: 6 }),
  });
}

const latency = () => ranking("latency", "latency_cycles", "latency_bound_cycles", "cycles");
const energy = () => ranking("energy", "energy_pj", "energy_bound_pj", "pJ");

function resultTable() {
  const leading = [...(tellsApart ? [] : ["folder"]), ...varying, "legal", "latency_cycles", "energy_pj"];
  const filled = (name) => names.includes(name) && results.some((row) => cell(row[name]) !== "");
  sortableTable(find("#results"), results, [...new Set([...leading, ...names.slice(names.indexOf("legal")), "folder"])].filter(filled));
}

build([facts, scatter, latency, energy, resultTable]);
