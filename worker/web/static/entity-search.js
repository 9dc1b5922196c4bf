// <entity-search>: a combobox over every entity. The server searches, so their number does not matter.
// It calls its `onchoose` with the name.

import { getRanged } from "./api.js";
import { h, patch } from "./dom.js";
import { count } from "./format.js";
import { icon } from "./icons.js";
import { rangeOf, readState } from "./state.js";
import { name } from "./widgets.js";

const PAUSE_MS = 120;
let made = 0;

class EntitySearch extends HTMLElement {
  #id = `entity-search-${made++}`;
  #list = h("ul", { id: this.#id, role: "listbox", "aria-label": "Entities", hidden: true });
  #input;
  #found = [];
  #active = 0;
  #timer;
  #searched;

  connectedCallback() {
    const [label, hint] = [this.getAttribute("label"), this.getAttribute("hint")];
    this.#input = h("input", {
      role: "combobox",
      placeholder: label,
      dir: "auto",
      autocomplete: "off",
      maxlength: 256,
      "aria-label": label,
      "aria-controls": this.#id,
      "aria-expanded": "false",
      onfocus: () => this.#search(),
      oninput: () => {
        clearTimeout(this.#timer);
        this.#timer = setTimeout(() => this.#search(), PAUSE_MS);
      },
      onblur: () => this.#show(false),
      onkeydown: (event) => this.#onKey(event),
    });
    this.#list.onmousedown = (event) => event.preventDefault(); // or the blur would close it before the click
    this.replaceChildren(
      h("div.field", null, icon("search"), this.#input, hint && h("kbd", null, hint)),
      this.#list,
    );
  }

  focus() {
    this.#input.focus();
  }

  async #search() {
    const q = this.#input.value;
    const reply = await getRanged("overview", { ...rangeOf(readState()), q, limit: 8 }).catch((error) => ({
      error,
    }));
    if (q !== this.#input.value || document.activeElement !== this.#input) return;
    [this.#found, this.#active, this.#searched] = [reply.entities ?? [], 0, q];
    this.#show(true, reply.error?.message);
  }

  async #onKey(event) {
    const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (move && this.#found.length) {
      event.preventDefault();
      this.#active = (this.#active + move + this.#found.length) % this.#found.length;
      this.#show(true);
    } else if (event.key === "Enter" && !event.isComposing) {
      if (this.#searched !== this.#input.value) await this.#search();
      if (this.#searched === this.#input.value && this.#found.length)
        this.#choose(this.#found[this.#active].entity);
    } else if (event.key === "Escape") {
      this.#show(false);
    }
  }

  #choose(entity) {
    clearTimeout(this.#timer);
    this.#input.value = "";
    this.#input.blur();
    this.onchoose(entity);
  }

  #show(open, failure) {
    const option = ({ entity, mentions }, index) =>
      h(
        "li",
        {
          id: `${this.#id}-${index}`,
          role: "option",
          "aria-selected": `${index === this.#active}`,
          onclick: () => this.#choose(entity),
        },
        name(entity),
        h("span.quiet", null, count(mentions.total)),
      );
    patch(
      this.#list,
      this.#found.length
        ? this.#found.map(option)
        : h("li.quiet", null, failure ?? "No entity has that in its name"),
    );
    this.#list.hidden = !open;
    this.#input.ariaExpanded = `${open}`;
    this.#input.setAttribute(
      "aria-activedescendant",
      open && this.#found.length ? `${this.#id}-${this.#active}` : "",
    );
  }
}

customElements.define("entity-search", EntitySearch);
