import { getRanged } from "../api.js";
import { h } from "../dom.js";
import { ago, aspectName, capital, count, dayAndClock, plural, tenths } from "../format.js";
import { icon } from "../icons.js";
import { badge, postItem } from "../post.js";
import { link, NO_FILTERS, rangeOf } from "../state.js";
import { card, cursorOf, empty, name, pager, widen } from "../widgets.js";

export default {
  ranged: true,
  title: ({ entity }) => (entity ? `Alerts of ${entity}` : "Alerts"),
  about: "Jumps in negative mentions, over an entity's or an aspect's own baseline",

  load: (state) =>
    getRanged("alerts", { ...rangeOf(state), entity: state.entity, cursor: cursorOf(state), limit: 10 }),

  render({ enabled, items, next }, state) {
    if (!items.length) {
      const off = empty("Alerts are switched off", h("code", null, "alerts.enabled"), " is false.");
      return h(
        "div.card",
        null,
        enabled
          ? empty(
              state.range === "all" ? "No alerts" : "No alerts in this range",
              !state.end && "One shows here as soon as it is raised. ",
              widen({ range: state.range }),
            )
          : off,
      );
    }
    return [items.map(alertCard), pager(state, next)];
  },
};

const subject = ({ entity, aspect }) => [name(entity), aspect && [" · ", name(aspectName(aspect))]];

function finding({ negative, expected, aspect, window_start: start, raised_at: end }) {
  const minutes = plural(Math.round((new Date(end) - new Date(start)) / 60_000), "minute");
  return `${plural(negative, aspect ? "negative opinion" : "negative mention")} in ${minutes}, where ${tenths(expected)} would be usual`;
}

/** The latest alert, in a line at the top of other views. */
export const alertStrip = (alert) =>
  h(
    "a.notice.strip",
    { href: link("alerts", { range: "all" }), "data-key": "alert" },
    icon("alerts"),
    h("p", null, h("strong", null, subject(alert)), ` had ${finding(alert)}.`),
    h("time", { datetime: alert.raised_at }, ago(alert.raised_at)),
  );

function alertCard(alert, index) {
  const { entity, aspect, window_start: start, raised_at: raised } = alert;
  const filter = { entity, aspect, polarity: "negative" };
  const end = new Date(new Date(raised).getTime() + 60_000).toISOString();
  const posts = (more) => link("posts", { ...NO_FILTERS, ...filter, start, end, ...more });
  const tools = [
    h("a.button", { href: posts() }, "Its posts"),
    h("a.button", { href: link("entity", { ...NO_FILTERS, entity }) }, "Entity"),
  ];
  const jumped = (each) =>
    h(
      "a",
      { href: posts({ aspect: each.aspect }) },
      badge(
        "negative",
        `${aspectName(each.aspect)}: ${count(each.negative)}, usually ${tenths(each.expected)}`,
      ),
    );
  const delivery = Object.entries(alert.delivery).map(([channel, outcome]) => {
    const reason = alert.delivery_errors?.[channel];
    const text = `${capital(channel)}: ${outcome}${reason ? ` (${reason})` : ""}`;
    return h("span.pill", { class: outcome === "failed" && "negative" }, text);
  });
  return card(
    {
      title: subject(alert),
      about: `${dayAndClock(raised)} · ${ago(raised)}`,
      tools,
      key: alert.id,
      isRevealed: index === 0,
    },
    h("p.verdict", null, `${finding(alert)}.`),
    h("div.pills", null, alert.aspects.map(jumped), delivery),
    alert.examples.map((post) => postItem(post, filter)),
  );
}
