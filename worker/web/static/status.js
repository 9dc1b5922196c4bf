// How fresh the figures are, and every reason to doubt them.

import { h, patch } from "./dom.js";
import { ago, sentence } from "./format.js";
import { icon } from "./icons.js";
import { switchTheme } from "./theme.js";
import { notice } from "./widgets.js";

const LIVE_WITHIN_MS = 120_000;
const AILMENTS = { failing: "is failing", stopped: "has stopped" };
const TROUBLES = {
  lost: "Recounting",
  no_worker: "No worker",
  stalled: "Stalled",
  catching_up: "Behind",
  unknown: "Unsure",
};

/** Its look, its word and its detail. */
function freshness({ status, paused }, failure) {
  if (failure) return ["failed", "Offline"];
  if (paused) return ["paused", "Paused"];
  if (!status) return ["idle", "Connecting"];
  const detail = status.updated
    ? `updated ${ago(status.updated, status.now)}`
    : status.is_new && "no posts yet";
  if (status.state in TROUBLES) return ["failed", TROUBLES[status.state], detail];
  const isLive = status.updated && new Date(status.now) - new Date(status.updated) < LIVE_WITHIN_MS;
  return isLive ? ["live", "Live", detail] : ["idle", "Idle", detail];
}

export function showStatus(live, onclick) {
  const { status, paused, notes } = live;
  const failure = !paused && (live.offline ?? live.stale);
  const [kind, word, detail] = freshness(live, failure);
  const title = failure ? "Try again now" : paused ? "Resume the updates" : "Pause the updates";
  const tool = (label, image, more) =>
    h("button.tool", { title: label, "aria-label": label, ...more }, icon(image));
  patch(
    document.getElementById("tools"),
    h(
      "button.freshness",
      { class: kind, title, "aria-pressed": `${paused}`, onclick },
      h("b", null, word),
      h("span", null, detail),
    ),
    tool("Switch between light and dark", "theme", { onclick: switchTheme }),
    status?.signed_in && h("form", { method: "post", action: "sign-out" }, tool("Sign out", "leave")),
  );
  patch(
    document.getElementById("notices"),
    failure && notice("Not updating.", sentence(failure.message), " Trying again."),
    status?.problems.length > 0 &&
      notice(
        "These totals may be wrong.",
        `${status.problems.join("; ")}. `,
        h("code", null, "absa report"),
        " says how to mend them.",
      ),
    status?.collectors.map(
      ({ name, state, error }) =>
        state in AILMENTS && notice(sentence(`${name} ${AILMENTS[state]}`), sentence(error ?? "run absa collect")),
    ),
    [...(status?.warnings ?? []), ...notes].map((note) => notice(null, sentence(note))),
  );
  document.body.classList.toggle("has-problems", status?.problems.length > 0 || status?.state === "lost");
}
