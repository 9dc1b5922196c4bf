import { h } from "./dom.js";
import { linkWith, go, rangeOf } from "./state.js";
import { choices } from "./widgets.js";

const PRESETS = {
  "1h": "1h",
  "6h": "6h",
  "24h": "24h",
  "7d": "7d",
  "30d": "30d",
  "90d": "90d",
  "1y": "1y",
  all: "All",
};

/** YYYY-MM-DD on the viewer's calendar, some days on. The server reads such a date in the viewer's zone. */
function localDate(moment, days = 0) {
  const date = new Date(/^[\d-]+$/.test(moment) ? `${moment}T12:00` : moment);
  const shifted = new Date(Date.UTC(date.getFullYear(), date.getMonth(), date.getDate() + days));
  return shifted.toJSON()?.slice(0, 10) ?? "";
}

export function rangePicker(state) {
  const today = localDate(new Date());
  const field = (label, name, value) =>
    h("label", null, label, h("input", { type: "date", name, value, max: today, required: true }));

  function onsubmit(event) {
    event.preventDefault();
    const [first, last] = [...new FormData(event.target).values()].sort();
    event.target.closest("details").open = false;
    go(linkWith({ range: null, start: first, end: localDate(last, 1) }));
  }

  const lastDay = state.end ? localDate(state.end, state.end.includes("T") ? 0 : -1) : today;
  const form = h(
    "form.card",
    { onsubmit },
    field("First day", "first", state.start ? localDate(state.start) : localDate(today, -6)),
    field("Last day", "last", lastDay),
    h("button.button.primary", null, "Apply"),
  );
  const closeOnEscape = (event) => {
    if (event.key === "Escape") event.currentTarget.open = false;
  };
  return h(
    "div.range",
    null,
    choices("Range", "range", PRESETS, rangeOf(state).range, { start: null, end: null }),
    h(
      "details",
      { onkeydown: closeOnEscape },
      h("summary.button", { "aria-current": state.start && "true" }, "Dates"),
      form,
    ),
  );
}
