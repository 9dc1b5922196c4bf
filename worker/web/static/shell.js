// What stands around every view: the navigation, the heading, freshness and warnings.

import { ZONE } from "./api.js";
import { h, patch } from "./dom.js";
import "./entity-search.js";
import { ago, period, plural } from "./format.js";
import { icon } from "./icons.js";
import { rangePicker } from "./range-picker.js";
import { go, link } from "./state.js";
import { switchTheme } from "./theme.js";
import { name, notice } from "./widgets.js";

const TABS = { overview: "Overview", compare: "Compare", alerts: "Alerts", try: "Try it" };
const LIVE_WITHIN_MS = 120_000;

const part = (id) => document.getElementById(id);

part("skip").onclick = () => part("main").focus();
part("find").onchoose = (entity) => go(link("entity", { entity }));
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input, textarea, select")) return;
  event.preventDefault();
  part("find").focus();
});

/** `range` is what the server counted, once it has answered. */
export function showHeading(view, state, range) {
  const tab = ([id, label]) =>
    h("a", { href: link(id), "aria-current": id === state.view && "page" }, icon(id), label);
  patch(part("nav"), Object.entries(TABS).map(tab));
  const title = view.title(state);
  document.title = `${title} · absa`;
  const rounding = range?.rounded_to && ` · rounded to the UTC ${range.rounded_to}`;
  const edges = range && [period(range), ` · ${ZONE.replaceAll("_", " ")}`, rounding];
  const about =
    range && state.range === "all"
      ? "Every post, whatever its date. Charts show the last year."
      : (edges ?? view.about);
  const before = range?.previous && `Compared with ${period(range.previous)}`;
  patch(
    part("heading"),
    h(
      "div",
      null,
      view.above?.(state),
      h("h1", null, name(title)),
      h("p.quiet", { title: before }, about ?? "\u00a0"),
    ),
    view.ranged && rangePicker(state),
  );
}

export function showStatus({ status, failure, paused }, onPause) {
  const age = status?.updated && ago(status.updated, status.now);
  const isLive = age && new Date(status.now) - new Date(status.updated) < LIVE_WITHIN_MS;
  const [kind, word, detail] = failure
    ? ["failed", "Offline"]
    : paused
      ? ["paused", "Paused"]
      : [
          isLive ? "live" : "idle",
          isLive ? "Live" : "Idle",
          age ? `updated ${age}` : status && "no posts yet",
        ];
  const title = paused ? "Resume the updates" : "Pause the updates";
  const tool = (label, image, more) =>
    h("button.tool", { title: label, "aria-label": label, ...more }, icon(image));
  patch(
    part("tools"),
    h(
      "button.freshness",
      { class: kind, title, "aria-pressed": `${paused}`, onclick: onPause },
      h("b", null, word),
      h("span", null, detail),
    ),
    tool("Switch between light and dark", "theme", { onclick: switchTheme }),
    status?.signed_in && h("form", { method: "post", action: "sign-out" }, tool("Sign out", "leave")),
  );
  patch(
    part("notices"),
    failure && notice("Not updating.", failure.message, " Trying again."),
    status?.problems.length > 0 &&
      notice(
        "These totals may be wrong.",
        `${status.problems.join("; ")}. `,
        h("code", null, "absa report"),
        " says how to mend them.",
      ),
    status?.behind > 0 && notice("Still catching up.", `About ${plural(status.behind, "record")} to go.`),
  );
  document.body.classList.toggle("has-problems", status?.problems.length > 0);
}
