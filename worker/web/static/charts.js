// From the API's series to charts.

import { h } from "./dom.js";
import { capital, clock, count, day, NONE, period, POLARITIES, signed, weekday } from "./format.js";
import { link } from "./state.js";
import "./time-chart.js";
import { colourOf, empty, name, swatch } from "./widgets.js";

const STEPS = {
  "1m": ["minute", 60],
  "5m": ["5 minutes", 300],
  "1h": ["hour", 3600],
  "6h": ["6 hours", 21_600],
  "1d": ["day", 86_400],
  "1w": ["week", 604_800],
};
const ROUNDINGS = { hour: "older edges fall on whole UTC hours", day: "older days begin at midnight UTC" };

export function caption({ step, range, points }) {
  const isMoved = points.some(({ time, start }) => start !== range.start && start !== time);
  const rounding = isMoved && ROUNDINGS[range.rounded_to];
  return `Every ${STEPS[step][0]}${rounding ? `; ${rounding}` : ""}`;
}

/** `filter` says whose posts a click leads to. */
export function polarityChart(reply, filter) {
  const shown = filter.polarity ? [filter.polarity] : POLARITIES.toReversed();
  const series = shown.map((polarity) =>
    counted(capital(polarity), `--${polarity}`, reply.points, polarity),
  );
  return chart("Mentions by polarity", "bars", reply, series, filter);
}

export function volumeChart(reply) {
  const series = byEntity(reply).map(([entity, points], index) =>
    counted(entity, colourOf(index), points, "total"),
  );
  return chart("Mentions", "lines", reply, series);
}

/** With a filter, the chart is of one entity, and has its margin as a band. */
export function netChart(reply, filter) {
  const describe = ({ net, margin, uncertain }) =>
    net === null ? NONE : `${signed(net)} ±${count(margin)}${uncertain ? ", few" : ""}`;
  const series = byEntity(reply).map(([entity, points], index) => ({
    label: filter ? "Net sentiment" : entity,
    colour: colourOf(index),
    values: points.map((point) => point.net),
    texts: points.map(describe),
    uncertain: points.map((point) => point.uncertain),
    margins: filter && points.map((point) => point.margin),
  }));
  return chart("Net sentiment", "net", reply, series, filter);
}

const byEntity = ({ points }) => [...Map.groupBy(points, (point) => point.entity)];

function counted(label, colour, points, field) {
  const values = points.map((point) => point[field]);
  return { label, colour, values, texts: values.map(count) };
}

function chart(label, kind, reply, series, filter) {
  if (!reply.points.some((point) => point.total))
    return empty("Nothing to draw", "No post is dated in this time.");
  const [[, points]] = byEntity(reply);
  const width = STEPS[reply.step][1] * 1000;
  const steps = points.map(({ time, start, end }, index) => {
    const isEdge = index === 0 || index === points.length - 1;
    const isLocalDay = reply.step === "1d" && start === time && end === points[index + 1]?.time;
    return {
      title: isLocalDay ? weekday(time) : period({ start, end }),
      partial: isEdge && (new Date(end) - new Date(start) < 0.95 * width || new Date(end) > Date.now()),
      href: filter && link("posts", { ...filter, start, end }),
    };
  });
  const spec = { kind, series, steps, ticks: ticks(points, width) };
  const hint = `${label} over time. The arrow keys read it${filter ? ", and Enter shows the posts" : ""}.`;
  const key = (each) => h("li", null, swatch(each.colour), name(each.label));
  return [
    h("time-chart", {
      spec,
      tabindex: 0,
      role: "application",
      "aria-label": hint,
      class: filter && "linked",
    }),
    h("ul.legend", null, (kind === "bars" ? series.toReversed() : series).map(key)),
  ];
}

function ticks(points, width) {
  const all = points.map(({ time }, index) => ({
    index,
    time,
    isNewDay: index > 0 && day(time) !== day(points[index - 1].time),
  }));
  if (width * points.length > 3 * 86_400_000) {
    return all.filter((tick) => tick.isNewDay).map(({ index, time }) => ({ index, text: day(time) }));
  }
  const tickStep = points.length > 30 ? 5 * width : width;
  const round = all.filter(({ time }) => new Date(time) % tickStep === 0);
  return round.map(({ index, time, isNewDay }) => ({ index, text: isNewDay ? day(time) : clock(time) }));
}
