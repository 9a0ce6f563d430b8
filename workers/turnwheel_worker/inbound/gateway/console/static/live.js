// Keeps a page up to date. The server renders everything; this fetches the page again and changes what differs.
// Text from a stream is only ever added as text nodes.
"use strict";

const live = (() => {
  const SCRIPTED = { "Turnwheel-Console": "1" };
  const EVENTS = ["turn.started", "turn.waiting", "turn.steered", "turn.ended", "model.retrying", "assistant.message",
    "tool.call", "tool.progress", "tool.result", "agent.started"];
  const TIME_FORMATS = {
    time: { timeStyle: "short" },
    day: { month: "short", day: "numeric" },
    minute: { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" },
    full: { dateStyle: "medium", timeStyle: "medium" },
  };
  const SETTLING_MS = 600, LONGEST_PAUSE_MS = 15000;
  const main = document.getElementById("main");
  const formatters = {};
  let timer, due = Infinity, earliest = 0, isFetching = false, isStale = false, isCutOff = false;
  let stream, deltas = [], toastTimer;

  function say(message, { lasting = false } = {}) {
    const toast = document.getElementById("toast");
    toast.textContent = message;
    clearTimeout(toastTimer);
    if (!lasting) toastTimer = setTimeout(() => toast.replaceChildren(), 4000);
  }

  function localize(root) {
    for (const time of root.querySelectorAll("time[data-format]")) {
      const format = time.dataset.format;
      formatters[format] ??= new Intl.DateTimeFormat(undefined, TIME_FORMATS[format]);
      time.textContent = formatters[format].format(new Date(time.dateTime));
    }
  }

  // Throws an error whose message is fit to show.
  async function request(url, options = {}) {
    const reply = await fetch(url, { ...options, headers: SCRIPTED }).catch(() => {
      throw new Error("The console cannot be reached.");
    });
    if (reply.ok) return reply;
    const problem = await reply.json().catch(() => ({}));
    throw new Error(problem.detail ?? `The server answered ${reply.status}.`);
  }

  async function fetchPage(url) {
    const page = new DOMParser().parseFromString(await (await request(url)).text(), "text/html");
    localize(page);
    return page;
  }

  // A call that now needs something else gets a new card.
  const keyOf = (node) => node.id ? node.id + (node.dataset.card ?? "") : "";

  // Makes `old` like `fresh`, but leaves alone what the reader has opened, typed or is pointing at.
  function morph(old, fresh) {
    if (old.isEqualNode(fresh)) return;
    if (old.nodeType !== Node.ELEMENT_NODE) {
      old.nodeValue = fresh.nodeValue;
      return;
    }
    if (old.matches("[data-keep]") && fresh.matches("[data-keep]")) return;
    if (old.matches("[data-keep-in-use]:is(:hover, :focus-within)")) return;
    for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
      const value = fresh.getAttribute(name);
      if (name === "open" || value === old.getAttribute(name)) continue;
      if (value === null) old.removeAttribute(name);
      else old.setAttribute(name, value);
    }
    const wanted = new Set([...fresh.children].map(keyOf));
    const keyed = new Map();
    for (const child of [...old.children].filter(keyOf)) {
      if (wanted.has(keyOf(child))) keyed.set(keyOf(child), child);
      else child.remove();
    }
    let place = old.firstChild;
    for (const child of [...fresh.childNodes]) {
      const isAlike = place && !keyOf(place) && place.nodeName === child.nodeName;
      const match = keyOf(child) ? keyed.get(keyOf(child)) : isAlike && place;
      // Moving a node would take the focus from it, so what is in its way goes instead.
      while (match && place && place !== match && !keyOf(place)) place = removeAndGoOn(place);
      if (match && match === place) place = place.nextSibling;
      else old.insertBefore(match || child, place);
      if (match) morph(match, child);
    }
    while (place) place = removeAndGoOn(place);
  }

  function removeAndGoOn(node) {
    const next = node.nextSibling;
    node.remove();
    return next;
  }

  const cardsIn = (root) => [...root.querySelectorAll("[data-card]")].map((card) => card.id);

  function show(page) {
    const fresh = page.getElementById("main"), before = cardsIn(main), after = cardsIn(fresh);
    document.title = page.title;
    morph(document.getElementById("sections"), page.getElementById("sections"));
    // Nothing moves in an inbox that is being read.
    if ("inbox" in main.dataset && before.length) {
      document.getElementById("news").hidden = after.every((id) => before.includes(id));
      return;
    }
    const root = document.documentElement;
    const isAtEnd = scrollY > 0 && innerHeight + scrollY >= root.scrollHeight - 8;
    morph(main, fresh);
    if (isAtEnd && main.dataset.events) scrollTo(0, root.scrollHeight);
    if (before.join() !== after.join()) holdButtons();
    deltas = deltas.filter((delta) => isYetToShow(delta.cursor));
    deltas.forEach(append);
  }

  // A click that was aimed at one call must not land on another that has just taken its place.
  function holdButtons() {
    for (const button of main.querySelectorAll("[data-card] button:enabled")) {
      button.disabled = true;
      setTimeout(() => { button.disabled = false; }, SETTLING_MS);
    }
  }

  // The page of a turn that has ended has everything.
  function isYetToShow(cursor) {
    if (!main.dataset.events) return false;
    const [time, sequence] = cursor.split("-").map(Number);
    const [shownTime, shownSequence] = (main.dataset.cursor || "0-0").split("-").map(Number);
    return time > shownTime || time === shownTime && sequence > shownSequence;
  }

  function append(delta) {
    const text = document.getElementById(`text-${delta.receipt_id}`);
    if (text) text.append(delta.text);
    else refreshIn(0);
  }

  function follow() {
    if (!main.dataset.events || document.hidden) {
      // A browser has few connections to each host, so a tab in the background gives its own back.
      stream?.close();
      stream = null;
    } else if (!stream || stream.readyState === EventSource.CLOSED) {
      deltas = [];
      stream = new EventSource(`${main.dataset.events}?after=${main.dataset.cursor}`);
      for (const type of EVENTS) stream.addEventListener(type, () => refreshIn(0));
      stream.addEventListener("assistant.delta", (event) => {
        if (!isYetToShow(event.lastEventId)) return;
        deltas.push({ ...JSON.parse(event.data), cursor: event.lastEventId });
        append(deltas.at(-1));
      });
    }
  }

  function refreshIn(milliseconds) {
    const time = Math.max(performance.now() + milliseconds, earliest);
    if (isFetching) isStale = true;
    if (isFetching || time >= due) return;
    clearTimeout(timer);
    due = time;
    timer = setTimeout(refresh, time - performance.now());
  }

  async function refresh() {
    due = Infinity;
    if (document.hidden) return;
    const began = performance.now();
    [isFetching, isStale] = [true, false];
    try {
      show(await fetchPage(location.href));
      if (isCutOff) say("");
      isCutOff = false;
    } catch (error) {
      isCutOff = true;
      say(`This page is out of date. ${error.message}`, { lasting: true });
    }
    // A page that is slow to make is fetched less often.
    const took = performance.now() - began;
    earliest = performance.now() + Math.max(3 * took, 100);
    isFetching = false;
    if (isStale) refreshIn(0);
    keepUp(took);
  }

  function keepUp(took = 0) {
    follow();
    if (main.dataset.refresh) refreshIn(Math.max(1000 * main.dataset.refresh, Math.min(10 * took, LONGEST_PAUSE_MS)));
  }

  document.addEventListener("visibilitychange", () => {
    follow();
    if (main.dataset.refresh) refreshIn(0);
  });
  localize(document);
  keepUp();
  return { say, request, fetchPage, refreshNow() { earliest = 0; refreshIn(0); } };
})();
