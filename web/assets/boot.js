// Starts the viewer. This one script runs in the page and in its workers, after the generated bindings.
/* global wasm_bindgen */
(() => {
  /** @type {{(options: object): Promise<void>, initSync(options: object): void, start_engine(): void, start_page(host: object): void}} */
  // @ts-expect-error The bindings, which come before this text, declare it.
  const bindings = wasm_bindgen;

  if (typeof document === "undefined") {
    // Only an error event reaches the page.
    self.onunhandledrejection = ({ reason }) => reportError(reason);
    self.onmessage = ({ data: module }) => {
      self.onmessage = null;
      bindings.initSync({ module });
      bindings.start_engine();
    };
    return;
  }

  const script = /** @type {HTMLScriptElement} */ (document.currentScript);
  const parsed = new Promise((done) => {
    if (document.readyState === "loading") addEventListener("DOMContentLoaded", done);
    else done(undefined);
  });

  /** Decodes and then drops an element of base64. @param {Element} element */
  function takeBlob(element) {
    const text = (element.textContent ?? "").trim();
    const parts = [];
    for (let start = 0; start < text.length; start += 1 << 22) {
      const binary = atob(text.slice(start, start + (1 << 22)));
      const bytes = new Uint8Array(binary.length);
      for (let index = 0; index < binary.length; index++) bytes[index] = binary.charCodeAt(index);
      parts.push(bytes);
    }
    element.remove();
    return new Blob(parts);
  }

  /** @param {string} name */
  async function fetchOwn(name) {
    const response = await fetch(new URL(name, script.src)).catch(() => Promise.reject(new Error(`${name}: its server did not answer`)));
    if (!response.ok) throw new Error(`${name}: HTTP ${response.status}`);
    return response;
  }

  /** Remembers what `make` gives for each name, unless it fails.
   * @template T
   * @param {(name: string) => Promise<T>} make
   * @returns {(name: string) => Promise<T>} */
  function once(make) {
    const made = new Map();
    return (name) => {
      if (!made.has(name)) made.set(name, make(name).catch((error) => (made.delete(name), Promise.reject(error))));
      return made.get(name);
    };
  }

  const gzipped = once(async (name) => {
    if (script.src) return new Response((await fetchOwn(name)).body?.pipeThrough(new CompressionStream("gzip"))).blob();
    await parsed;
    return takeBlob(/** @type {Element} */ (document.getElementById(name.replace(".", "-"))));
  });

  const compiled = once(async (name) => {
    const bytes = script.src ? (await fetchOwn(name)).body : (await gzipped(name)).stream().pipeThrough(new DecompressionStream("gzip"));
    // Not every static host knows the type that streaming compilation insists on.
    return WebAssembly.compileStreaming(new Response(bytes, { headers: { "content-type": "application/wasm" } }));
  });

  /** @param {string[]} modules */
  function reportParts(modules) {
    const texts = script.src
      ? ["viewer.js", "viewer.css"].map(async (name) => (await fetchOwn(name)).text())
      : [script.text, document.querySelector("head > style")?.textContent];
    /** @type {unknown[]} */
    const parts = [...texts, ...modules.map(async (name) => (await gzipped(name)).arrayBuffer())];
    return Promise.all(parts);
  }

  async function start() {
    const module = await compiled("viewer.wasm");
    await Promise.all([bindings({ module_or_path: module }), parsed]);
    const workerUrl = script.src || URL.createObjectURL(new Blob([script.text], { type: "text/javascript" }));
    /** @param {string} selector */
    const files = (selector) =>
      [...document.querySelectorAll(selector)].map((trace) => new File([takeBlob(trace)], trace.getAttribute("data-name") ?? "trace"));
    document.getElementById("static-summary")?.remove();
    bindings.start_page({
      embedded: files("script.trace"),
      embeddedBefore: files("script.before"),
      isSingleFile: !script.src,
      sqlModule: async () => [await compiled("sql.wasm")],
      reportParts,
      spawnWorker() {
        const worker = new Worker(workerUrl);
        worker.postMessage(module);
        return worker;
      },
    });
  }

  start().catch(async (error) => {
    await parsed;
    const alert = document.body.appendChild(document.createElement("p"));
    alert.setAttribute("role", "alert");
    alert.textContent = `The viewer could not start: ${error}`;
    document.body.dataset.state = "error";
  });
})();
