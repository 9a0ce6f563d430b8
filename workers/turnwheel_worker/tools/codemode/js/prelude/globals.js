// Time and chance, the same in every replay, and the globals that are loaded when first used.
({ library, state }) => {
  const NativeDate = Date;
  NativeDate.now = () => state.now;
  globalThis.Date = NativeDate.prototype.constructor = new Proxy(NativeDate, {
    apply: () => new NativeDate(state.now).toString(),
    construct(_, args, target) {
      if (args.length === 1 && typeof args[0] === "string") args = [NativeDate.parse(args[0])];
      return Reflect.construct(NativeDate, args.length ? args : [state.now], target);
    },
  });

  // The sfc32 generator.
  function generator([a, b, c, counter]) {
    return () => {
      const sum = (a + b + counter) | 0;
      counter = (counter + 1) | 0;
      a = b ^ (b >>> 9);
      b = (c + (c << 3)) | 0;
      c = (((c << 21) | (c >>> 11)) + sum) | 0;
      return sum;
    };
  }

  function pinTimeAndChance(seed) {
    const began = state.now;
    globalThis.performance = { timeOrigin: began, now: () => state.now - began };
    const next = generator(seed.slice(0, 4));
    Math.random = () => ((next() >>> 5) * 2 ** 26 + (next() >>> 6)) / 2 ** 53;
    state.randomWord = generator(seed.slice(4));
  }

  // These would show when garbage was collected, which another engine does differently.
  delete globalThis.WeakRef;
  delete globalThis.FinalizationRegistry;

  const HOMES = {
    Intl: "intl",
    TextDecoder: "encoding",
    TextEncoder: "encoding",
    URL: "url",
    URLSearchParams: "url-params",
    crypto: "crypto",
    structuredClone: "clone",
  };
  for (const name in HOMES) {
    const set = (value) => Object.defineProperty(globalThis, name, { value, writable: true })[name];
    Object.defineProperty(globalThis, name, { configurable: true, get: () => set(library(HOMES[name])[name]), set });
  }

  // QuickJS has these methods, but they ignore their arguments.
  for (const [type, home, ...names] of [
    [NativeDate, "intl-dates", "toLocaleString", "toLocaleDateString", "toLocaleTimeString"],
    [Number, "intl-numbers", "toLocaleString"],
    [BigInt, "intl-numbers", "toLocaleString"],
    [String, "intl-text", "localeCompare", "toLocaleLowerCase", "toLocaleUpperCase"],
    [Array, "intl", "toLocaleString"],
    [Object.getPrototypeOf(Uint8Array), "intl", "toLocaleString"],
  ]) {
    for (const name of names) {
      function value(first, second, third) {
        return library(home)[name](this, first, second, third);
      }
      Object.defineProperty(type.prototype, name, { value, writable: true, configurable: true });
    }
  }

  return { pinTimeAndChance };
}
