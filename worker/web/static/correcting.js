// The dialogs that correct one post or a whole search. They lie outside the view, which goes on updating.

import { getRanged, postRanged, remove } from "./api.js";
import { h, patch } from "./dom.js";
import { aspectName, count, plural, sentence } from "./format.js";
import {
  aspectField,
  aspectsOf,
  correctionChoices,
  entityField,
  labelEditor,
  polarityField,
  undoCorrection,
  watchedList,
} from "./label-editor.js";
import { judgement, marked } from "./post.js";
import { link } from "./state.js";
import { closeMenu, menu, name } from "./widgets.js";

const TOLD_MS = 12_000;
const toast = document.body.appendChild(h("div.toast", { role: "status" }));
let hiding;

function tell(...content) {
  patch(toast, content);
  clearTimeout(hiding);
  hiding = setTimeout(() => patch(toast), TOLD_MS);
}

/** Says what was done, and has the view follow. */
function done(text, undo) {
  tell(text, undo && h("button.button", { onclick: () => undoing(undo()) }, "Undo"));
  dispatchEvent(new Event("corrected"));
}

export const undoing = (request) =>
  request.then(
    () => done("The correction is undone."),
    ({ message }) => tell(sentence(message)),
  );

export const undoBulk = (id) => remove(`corrections?bulk=${id}`);

function open(title, ...content) {
  const dialog = h("dialog.card", { "aria-label": title, onclose: () => dialog.remove() }, h("h2", null, title), content);
  document.body.appendChild(dialog).showModal();
  return dialog;
}

addEventListener("correct", ({ detail: post }) => {
  const undo = () => undoCorrection(post);
  const onsaved = (saved) => {
    dialog.close();
    done(`${judgement(saved)}.`, !post.corrected && undo);
  };
  const back = () => (dialog.close(), undoing(undo()));
  const tools = post.corrected && h("button.button", { type: "button", onclick: back }, "Back to the model's labels");
  const dialog = open(
    "Correct this post",
    h("div.judged", { tabindex: 0 }, post.text ? marked(post, post.opinions) : "Its text is not kept."),
    labelEditor(post, { onsaved, oncancel: () => dialog.close(), tools }),
  );
});

/** `search` is the query of a list of posts. */
export const correctMenu = (search) =>
  menu(
    { label: "Correct", key: "correct" },
    h("button.check", { onclick: ({ target }) => (closeMenu(target), correctAll(search)) }, "All these posts…"),
    h("a.check", { href: link("corrections") }, "The corrections so far"),
  );

/** Each change that the search allows: its words, its fields, and its request. */
function changesOf({ entity, aspect }, given, offered, redraw) {
  const opinions = `the opinions${aspect ? ` on ${aspectName(aspect)}` : ""}`;
  const polarity = () => polarityField(given, (sign) => redraw((given.polarity = sign)));
  const aspects = () => aspectField(given, aspectsOf(offered, "general"), redraw);
  const other = () => entityField(given.entity, ({ target }) => (given.entity = target.value));
  return [
    [`Set the polarity of ${aspect ? opinions : "the posts"}`, [polarity], () => ({ polarity: given.polarity })],
    aspect && [`Move ${opinions} to another aspect`, [aspects], () => ({ aspect: given.aspect })],
    ["Add an opinion", [aspects, polarity], () => ({ add: { aspect: given.aspect, polarity: given.polarity } })],
    [`Drop ${opinions}`, [], () => ({ drop: "opinions" })],
    entity && ["They are about another entity", [other], () => ({ entity: given.entity })],
    entity && [`They are not about ${entity}`, [], () => ({ drop: "entity" })],
  ].filter(Boolean);
}

async function correctAll(search) {
  const form = h("form.bulk", null, "Counting the posts…");
  const dialog = open("Correct all these posts", form);
  const cancel = () => h("button.button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const refuse = (reason) => patch(form, h("p.fault", { role: "alert" }, reason), h("div.actions", null, cancel()));
  const answers = await Promise.all([getRanged("corrections/preview", search), correctionChoices()]).catch(
    ({ message }) => refuse(sentence(message)),
  );
  if (!answers) return;
  const [{ posts, max_posts: most, as_of }, offered] = answers;
  if (offered.refusal) return refuse(sentence(offered.refusal));
  if (!posts) return refuse("No post matches.");
  if (posts > most) return refuse(`${count(posts)} posts match, and the limit is ${count(most)}. Narrow the search.`);

  const given = { change: 0, polarity: "neutral", aspect: "", entity: "" };
  const changes = changesOf(search, given, offered, draw);
  const { entity, aspect, polarity, text } = search;
  const which = [entity && ["about ", name(entity)], polarity, aspect && ["on ", aspectName(aspect)], text && ["with “", name(text), "”"]];

  function draw() {
    const onchange = ({ target }) => draw((given.change = target.selectedIndex));
    patch(
      form,
      h(
        "p",
        null,
        h("strong", null, plural(posts, "post")),
        which.filter(Boolean).map((each) => [", ", each]),
        search.distinct ? "." : ", with copies and reposts.",
        " Posts that come in later are not corrected.",
      ),
      h(
        "select",
        { "aria-label": "Change", onchange },
        changes.map(([words]) => h("option", null, words)),
      ),
      h(
        "div.fields",
        null,
        changes[given.change][1].map((field) => field()),
      ),
      watchedList(offered),
      h("p.fault", { role: "alert" }, given.fault),
      h(
        "div.actions",
        null,
        h("span.gap"),
        cancel(),
        h("button.button.primary", { "aria-disabled": given.isSaving && "true" }, `Correct ${plural(posts, "post")}`),
      ),
    );
  }

  form.onsubmit = async (event) => {
    event.preventDefault();
    if (given.isSaving) return;
    draw(Object.assign(given, { isSaving: true, fault: null }));
    try {
      const { id, posts } = await postRanged("corrections", { ...search, as_of }, changes[given.change][2]());
      dialog.close();
      done(id ? `Corrected ${plural(posts, "post")}.` : "They all had those labels.", id && (() => undoBulk(id)));
    } catch ({ message }) {
      draw(Object.assign(given, { isSaving: false, fault: sentence(message) }));
    }
  };
  draw();
  form.querySelector("select").focus();
}
