// Drawing with plotly.js. It gets numbers and dates alone: it would read a name as markup.
// Points stand at 0, 1, 2..., since its time axis knows no time zones.

import { h } from "./dom.js";

export const MARGIN = { l: 44, r: 8, t: 8, b: 26 };

let library;

/** Fetched when the first chart is, so that the rest of the page need not wait for it. */
function load() {
  library ??= new Promise((resolve, reject) => {
    const onerror = () => {
      library = null;
      reject(new Error("the chart library did not load"));
    };
    document.head.append(
      h("script", { src: "static/plotly.min.js", onload: () => resolve(window.Plotly), onerror }),
    );
  });
  return library;
}

export async function plot(element, { kind, series, steps, ticks }) {
  const plotly = await load();
  const style = getComputedStyle(element);
  const colour = (variable) => style.getPropertyValue(variable).trim();
  const { clientWidth: width, clientHeight: height } = element;
  if (!width) return;
  const every = Math.ceil(ticks.length / Math.max(2, Math.floor(width / 90)));
  const shown = ticks.filter((_, index) => index % every === 0);
  const traces = series.flatMap((each) => TRACES[kind](each, colour(each.colour), steps, colour("--card")));
  const highest = Math.max(...series.flatMap((each) => each.values));
  const layout = {
    width,
    height,
    margin: { ...MARGIN, pad: 6, autoexpand: false },
    font: { family: style.fontFamily, size: 11, color: colour("--quiet") },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    showlegend: false,
    barmode: "stack",
    bargap: steps.length > 70 ? 0.15 : 0.28,
    xaxis: {
      range: [-0.5, steps.length - 0.5],
      tickvals: shown.map((tick) => tick.index),
      ticktext: shown.map((tick) => tick.text),
      tickangle: 0,
      showgrid: false,
      zeroline: false,
    },
    yaxis: {
      gridcolor: colour("--grid"),
      zerolinecolor: colour("--edge-strong"),
      nticks: 6,
      rangemode: "tozero",
      ...(kind === "net"
        ? { autorangeoptions: { clipmin: -105, clipmax: 105 } }
        : { dtick: highest < 4 ? 1 : null }),
    },
  };
  await plotly.react(element, traces, layout, { staticPlot: true });
}

export const release = (element) => window.Plotly?.purge(element);

const line = (y, color, more) => ({ type: "scatter", mode: "lines", y, line: { color, width: 2, ...more } });

/** A solid line through the sure points, and a dotted one wherever it leads to another. */
function partlyDotted(values, color, isSure) {
  const nearUncertain = (index) =>
    [index - 1, index, index + 1].some((each) => each in values && !isSure(each));
  const where = (test) => values.map((value, index) => (test(index) ? value : null));
  return [line(where(nearUncertain), color, { dash: "2px,3px", width: 1.5 }), line(where(isSure), color)];
}

const TRACES = {
  bars: ({ values }, color, steps) => [
    {
      type: "bar",
      y: values,
      marker: { color, line: { width: 0 }, opacity: steps.map((step) => (step.partial ? 0.5 : 1)) },
    },
  ],

  lines: ({ values }, color, steps) => partlyDotted(values, color, (index) => !steps[index].partial),

  net({ values, uncertain, margins }, color, _, background) {
    const edge = (sign) =>
      values.map((net, index) =>
        net === null ? null : Math.max(-100, Math.min(net + sign * margins[index], 100)),
      );
    const band = margins && [
      { ...line(edge(-1), color, { width: 0 }), connectgaps: true },
      { ...line(edge(1), color, { width: 0 }), connectgaps: true, fill: "tonexty", fillcolor: `${color}22` },
    ];
    const isAlone = (index) => (values[index - 1] ?? values[index + 1] ?? null) === null;
    const marker = {
      size: values.map((_, index) => (isAlone(index) || (margins && uncertain[index]) ? 5 : 0)),
      color: uncertain.map((doubt) => (doubt ? background : color)),
      line: { color, width: 1.5 },
      opacity: 1,
    };
    const dots = { type: "scatter", mode: "markers", y: values, marker };
    return [...(band ?? []), ...partlyDotted(values, color, (index) => !uncertain[index]), dots];
  },
};
