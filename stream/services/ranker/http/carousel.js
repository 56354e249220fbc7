/* carousel-stream: reports what a user sees and clicks of a carousel. See docs/reference/http.md.
 *
 *   <script src="https://RANKER/carousel.js" data-key="PUBLIC KEY"></script>
 *
 *   const response = await Carousel.rank({ user_id: "u7" });
 *   // Give the element one descendant for each item, with the attribute data-item-id. Then:
 *   const stop = Carousel.track(element, response);
 */
(() => {
  "use strict";

  const SEEN_SHARE = 0.5; // of a slot's area
  const SEEN_MS = 300; // in view for this long, so that scrolling past is no impression
  const MOST_PAUSE_S = 30;

  const script = document.currentScript;
  const base = script.dataset.url ? script.dataset.url.replace(/\/*$/, "/") : script.src;

  // With the key in the address and a body of plain text, a browser asks for no preflight.
  function address(route) {
    const url = new URL(route, new URL(base, location.href));
    if (script.dataset.key) url.searchParams.set("key", script.dataset.key);
    return url.href;
  }

  /** Ask for a carousel. Rejects on an error, or after `timeout` milliseconds. */
  async function rank(request = {}, { timeout = 2000 } = {}) {
    const answer = await fetch(address("v1/rank"), {
      method: "POST",
      body: JSON.stringify(request),
      signal: AbortSignal.timeout(timeout),
    });
    const body = await answer.json();
    if (!answer.ok) throw new Error(body.error.message);
    return body;
  }

  /** Holds one carousel's events until the API has them. The joiner counts a repeat once. */
  function outbox() {
    const waiting = new Set();
    let failures = 0;
    let retry;

    async function send(events) {
      if (!events.length) return;
      const options = { method: "POST", body: JSON.stringify(events), keepalive: true };
      const answer = await fetch(address("v1/events"), options).catch(() => null);
      if (!answer || answer.status >= 500 || [408, 429].includes(answer.status)) {
        const asked = Number(answer?.headers.get("Retry-After")) || 1;
        const pause = Math.max(asked, Math.min(2 ** failures++, MOST_PAUSE_S));
        clearTimeout(retry);
        retry = setTimeout(() => send([...waiting]), 1000 * pause * (1 + Math.random() / 2));
        return;
      }
      failures = 0;
      events.forEach((event) => waiting.delete(event));
      const text = await answer.text();
      if (!answer.ok) console.error("carousel.js:", text);
    }

    return {
      add(events) {
        events.forEach((event) => waiting.add(event));
        if (!failures) send(events);
      },
      leave() {
        if (waiting.size) navigator.sendBeacon(address("v1/events"), JSON.stringify([...waiting]));
      },
    };
  }

  /**
   * Report a carousel's impression, the slots seen and the clicks. Returns a function that stops.
   * Without a response, the request id is the element's data-request-id, and the list its slots.
   */
  function track(element, response) {
    const slots = () => [...element.querySelectorAll("[data-item-id]")];
    const request_id = response?.request_id ?? element.dataset.requestId;
    const items = response?.items ?? [...new Set(slots().map((slot) => slot.dataset.itemId))];
    if (!request_id) throw new Error("carousel.js: give track() a response or a data-request-id.");

    const events = outbox();
    const inView = new Map(); // each slot's element, and since when
    const clicked = new Set();
    let visible = 0; // the furthest slot reported as seen, counted from 1
    let timer;

    const place = (slot) => items.indexOf(slot.dataset.itemId) + 1;
    const furthest = (shown) => Math.max(0, ...shown.map(place));

    function impression(reached) {
      if (reached <= visible) return [];
      visible = reached;
      return [{ type: "impression", request_id, items, visible, timestamp: Date.now() }];
    }

    // Slots that come into view one after another in a swipe are reported together.
    function look() {
      clearTimeout(timer);
      if (!document.hidden) timer = setTimeout(() => reportSeen(0), SEEN_MS);
    }

    function reportSeen(forMs) {
      const before = performance.now() - forMs;
      const seen = [...inView].filter(([, since]) => since <= before).map(([slot]) => slot);
      events.add(impression(furthest(seen)));
    }

    function onClick(event) {
      const slot = event.target.closest("[data-item-id]");
      if (event.button > 1 || !slot || !place(slot) || clicked.has(place(slot))) return;
      if (event.target.closest("[data-carousel-ignore]")) return;
      clicked.add(place(slot));
      const item_id = slot.dataset.itemId;
      const click = { type: "click", request_id, item_id, timestamp: Date.now() };
      events.add([...impression(furthest([slot, ...inView.keys()])), click]);
    }

    let wasShown = !document.hidden;
    function onLeave() {
      clearTimeout(timer);
      if (wasShown) reportSeen(SEEN_MS); // a tab that was never in front has shown nothing
      wasShown = false;
      events.leave();
    }

    function onReturn() {
      if (document.hidden) return onLeave();
      wasShown = true;
      for (const slot of inView.keys()) inView.set(slot, performance.now());
      look();
    }

    const watcher = new IntersectionObserver(
      (entries) => {
        for (const { target, intersectionRatio, time } of entries) {
          if (intersectionRatio < SEEN_SHARE) inView.delete(target);
          else if (!inView.has(target)) inView.set(target, time);
        }
        look();
      },
      { threshold: SEEN_SHARE },
    );
    const watch = () => slots().forEach((slot) => watcher.observe(slot));
    const additions = new MutationObserver(watch); // for slots that are made as the user swipes
    additions.observe(element, { childList: true, subtree: true });
    watch();

    const listening = new AbortController();
    const options = { capture: true, signal: listening.signal };
    element.addEventListener("click", onClick, options);
    element.addEventListener("auxclick", onClick, options);
    document.addEventListener("visibilitychange", onReturn, options);
    window.addEventListener("pageshow", onReturn, options);
    window.addEventListener("pagehide", onLeave, options);

    return function stop() {
      onLeave();
      listening.abort();
      watcher.disconnect();
      additions.disconnect();
    };
  }

  window.Carousel = { rank, track };
})();
