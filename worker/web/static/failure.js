// What stands in place of a view that cannot be shown.

import { h } from "./dom.js";
import { sentence } from "./format.js";
import { isFiltered, linkWith, NO_FILTERS } from "./state.js";
import { empty } from "./widgets.js";

export const SEARCH_HELP = 'All the words must occur. Also: "a phrase", this OR that, -without, prefix*';

export function failureCard(error, view, state) {
  const way =
    view.filtered && isFiltered(state)
      ? h("a", { href: linkWith(NO_FILTERS) }, "Clear the filters")
      : h("a", { href: "#/overview" }, "Go to the overview");
  const content = Number.isInteger(error.position)
    ? badSearch(error, state.text)
    : empty("This cannot be shown", sentence(error.message), h("br"), way);
  return h("div.card", { role: "alert" }, content);
}

function badSearch({ message, position }, text) {
  const letters = [...text];
  const [before, fault, after] = [[0, position], [position, position + 1], [position + 1]].map((span) =>
    letters.slice(...span).join(""),
  );
  const reason = message.replace(/^text: |(?<=, at character \d+):.*/gs, "");
  return empty(
    "This search cannot be read",
    h("code.query", { dir: "auto" }, before, h("mark.negative", null, fault || " "), after),
    sentence(reason),
    h("br"),
    SEARCH_HELP,
  );
}
