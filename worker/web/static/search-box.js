// <search-box>: a combobox over every entity. The server searches, so their number does not matter.
// It calls its `onchoose` with the name. Given an `onwords`, it also offers to look for the text in posts.

import { getRanged } from "./api.js";
import { h, patch } from "./dom.js";
import { SEARCH_HELP } from "./failure.js";
import { count, sentence } from "./format.js";
import { icon } from "./icons.js";
import { rangeOf, readState } from "./state.js";
import { name } from "./widgets.js";

const PAUSE_MS = 120;
let made = 0;

class SearchBox extends HTMLElement {
  #id = `search-box-${made++}`;
  #list = h("ul", { id: this.#id, role: "listbox", "aria-label": "Suggestions" });
  #help = h("p.quiet", { role: "status" });
  #popup = h("div.popup", { hidden: true }, this.#list, this.#help);
  #input;
  #options = [];
  #active = 0;
  #timer;
  #searched;

  connectedCallback() {
    if (this.#input) return; // it was only moved
    const [label, hint] = [this.getAttribute("label"), this.getAttribute("hint")];
    this.#input = h("input", {
      role: "combobox",
      placeholder: label,
      dir: "auto",
      autocomplete: "off",
      enterkeyhint: "search",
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
    this.#popup.onmousedown = (event) => event.preventDefault(); // or the blur would close it before the click
    this.replaceChildren(
      h("div.field", null, icon("search"), this.#input, hint && h("kbd", null, hint)),
      this.#popup,
    );
  }

  set value(text) {
    this.#input.value = text;
  }

  focus() {
    this.#input.focus();
    this.#input.select();
  }

  async #search() {
    const [q, state] = [this.#input.value, readState()];
    const reply = await getRanged("overview", { ...rangeOf(state), q, limit: 6 }).catch((error) => ({
      error,
    }));
    if (q !== this.#input.value || document.activeElement !== this.#input) return;
    const entities = (reply.entities ?? []).map(({ entity, mentions }) => ({
      content: [name(entity), h("span.quiet", null, count(mentions.total))],
      choose: () => {
        this.#input.value = "";
        this.onchoose(entity);
      },
    }));
    const words = (entity) => ({
      content: h(
        "span",
        null,
        entity ? ["Posts about ", name(entity)] : "All posts",
        " with ",
        h("b", null, name(q)),
      ),
      choose: () => this.onwords(q.trim(), entity),
    });
    const within = ["entity", "posts"].includes(state.view) && state.entity;
    const searches = this.onwords && q.trim() ? [within && words(within), words()].filter(Boolean) : [];
    [this.#options, this.#active, this.#searched] = [[...entities, ...searches], 0, q];
    const nothing = !this.#options.length && q && "No entity has that in its name.";
    patch(this.#help, reply.error ? sentence(reply.error.message) : this.onwords ? SEARCH_HELP : nothing);
    this.#show(true);
  }

  async #onKey(event) {
    const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (move && this.#options.length) {
      event.preventDefault();
      this.#active = (this.#active + move + this.#options.length) % this.#options.length;
      this.#show(true);
    } else if (event.key === "Enter" && !event.isComposing) {
      if (this.#searched !== this.#input.value) await this.#search();
      if (this.#searched === this.#input.value && this.#options.length) this.#choose(this.#active);
    } else if (event.key === "Escape") {
      this.#show(false);
    }
  }

  /** A search leads away. Without one the focus stays, for the next entity. */
  #choose(index) {
    clearTimeout(this.#timer);
    this.#searched = null;
    this.#show(false);
    if (this.onwords) document.getElementById("main").focus({ preventScroll: true });
    this.#options[index].choose();
  }

  #show(open) {
    const option = ({ content }, index) =>
      h(
        "li",
        {
          id: `${this.#id}-${index}`,
          role: "option",
          "aria-selected": `${index === this.#active}`,
          onclick: () => this.#choose(index),
        },
        content,
      );
    patch(this.#list, this.#options.map(option));
    this.#list.hidden = !this.#options.length;
    this.#popup.hidden = !open;
    const isListed = open && this.#options.length > 0;
    this.#input.ariaExpanded = `${isListed}`;
    this.#input.setAttribute("aria-activedescendant", isListed ? `${this.#id}-${this.#active}` : "");
  }
}

customElements.define("search-box", SearchBox);
