// Starts the viewer. This one script runs in the page and in its workers, after the generated bindings.
/* global wasm_bindgen */
(() => {
  /** @type {{(options: object): Promise<void>, initSync(options: object): void, start_engine(): void, start_page(host: object): void}} */
  // @ts-expect-error The bindings, which come before this text, declare it.
  const bindings = wasm_bindgen;

  if (typeof document === "undefined") {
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

  /** @returns {Promise<ReadableStream | null>} */
  async function moduleBytes() {
    if (script.src) {
      const response = await fetch(new URL("viewer.wasm", script.src));
      if (!response.ok) throw new Error(`viewer.wasm: HTTP ${response.status}`);
      return response.body;
    }
    await parsed;
    const packed = takeBlob(/** @type {Element} */ (document.getElementById("viewer-wasm")));
    return packed.stream().pipeThrough(new DecompressionStream("gzip"));
  }

  async function start() {
    // Not every static host knows the type that streaming compilation insists on.
    const response = new Response(await moduleBytes(), { headers: { "content-type": "application/wasm" } });
    const module = await WebAssembly.compileStreaming(response);
    await Promise.all([bindings({ module_or_path: module }), parsed]);
    const workerUrl = script.src || URL.createObjectURL(new Blob([script.text], { type: "text/javascript" }));
    const traces = [...document.querySelectorAll("script.trace")];
    document.getElementById("static-summary")?.remove();
    bindings.start_page({
      embedded: traces.map((trace) => new File([takeBlob(trace)], trace.getAttribute("data-name") ?? "trace")),
      isSingleFile: !script.src,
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
