// Forms that stay on their page, the side sheet, and keys. Every page also works without this.
"use strict";

(() => {
  const sheet = document.getElementById("sheet");
  let isGoing = false, pressed = null, edited = null;

  async function act(form) {
    const mistake = form.querySelector(".mistake"), card = form.closest("[data-card]");
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    mistake.textContent = "";
    try {
      const body = new URLSearchParams(new FormData(form));
      const outcome = await (await live.request(form.action, { method: "POST", body })).json();
      if (!outcome.message) return location.assign(outcome.location);
      edited = null;
      if (card) settle(card, outcome.message);
      sheet.close();
      live.say(outcome.message);
      live.refreshNow();
    } catch (error) {
      mistake.textContent = error.message;
    } finally {
      form.ariaBusy = null;
    }
  }

  // It keeps its height, so that the next call's buttons do not slide under the pointer.
  function settle(card, message) {
    const choices = card.querySelector(".choices");
    choices.style.minHeight = `${choices.offsetHeight}px`;
    choices.replaceChildren(message);
    card.classList.add("settled");
    card.focus({ preventScroll: true });
  }

  async function openSheet(link) {
    try {
      const page = await live.fetchPage(link.href), card = page.querySelector("[data-card]");
      // One that was closed with something typed in it opens as it was, if its call still needs the same.
      if (!card || card.id !== edited?.id || card.dataset.card !== edited.dataset.card) {
        document.getElementById("sheet-content").replaceChildren(...page.getElementById("main").children);
        edited = null;
      }
      sheet.showModal();
      sheet.scrollTop = 0;
    } catch (error) {
      live.say(error.message);
    }
  }

  function closeMenus(except) {
    for (const menu of document.querySelectorAll(".menu[open]")) {
      if (menu.contains(except)) continue;
      if (menu.contains(document.activeElement)) menu.querySelector("summary").focus();
      menu.open = false;
    }
  }

  function move(step) {
    const items = [...document.querySelectorAll("main [data-item]")];
    const present = items.indexOf(document.activeElement.closest("[data-item]"));
    items[Math.max(present + step, 0)]?.focus();
  }

  function search() {
    const field = document.querySelector("input[type=search]");
    if (field) field.select();
    else location.assign(`${document.querySelector(".brand").href}#find`);
  }

  const KEYS = {
    "/": search,
    j: () => move(1),
    k: () => move(-1),
    g: () => { isGoing = true; },
    "?": () => document.querySelector(".account summary").click(),
  };

  document.addEventListener("submit", (event) => {
    if (!event.target.matches("[data-action]")) return;
    event.preventDefault();
    act(event.target);
  });

  document.addEventListener("change", (event) => {
    if (event.target.matches(".filters select")) event.target.form.requestSubmit();
  });

  sheet.addEventListener("input", (event) => { edited = event.target.closest("[data-card]"); });
  document.addEventListener("pointerdown", (event) => { pressed = event.target; });

  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[data-sheet]");
    closeMenus(event.target);
    // Selecting text, and letting go outside the sheet, is a click on it too.
    if (event.target === sheet && pressed === sheet) sheet.close();
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    openSheet(link);
  });

  document.addEventListener("keydown", (event) => {
    if (event.key === "Escape") closeMenus(null);
    const isTyping = event.target.matches("input, textarea, select");
    if (isTyping || sheet.open || event.ctrlKey || event.metaKey || event.altKey || !document.querySelector(".top")) return;
    const section = isGoing && [...document.querySelectorAll("[data-key]")].find((link) => link.dataset.key === event.key);
    isGoing = false;
    if (section) section.click();
    else if (Object.hasOwn(KEYS, event.key)) KEYS[event.key]();
    else return;
    event.preventDefault();
  });

  if (location.hash === "#find") search();
  if (matchMedia("(max-width: 60rem)").matches) document.querySelector(".filters[data-unused]")?.removeAttribute("open");
})();
