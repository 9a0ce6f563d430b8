// Pages that hold the real clients. Each line of input is a command, and gets one line of output.
import { createInterface } from "node:readline";
import { HttpAgent } from "@ag-ui/client";
import * as ai from "ai";

const warnings = [];
console.warn = console.error = (...words) => warnings.push(words.join(" "));

class Page {
  errors = [];
  posts = [];
  links = new Set();

  constructor(options) {
    Object.assign(this, options);
  }

  // As a backend in front of the gateway would, it sends approvals with the approver's token.
  fetch = async (url, init = {}) => {
    const decides = /approval-responded|"resolved"/.test(init.body ?? "");
    if (init.body) this.posts.push(init.body);
    const headers = { ...init.headers, ...(decides ? this.approver : this.user) };
    const response = await fetch(url, { ...init, headers });
    if (!response.ok || !response.body) return response;
    const link = new TransformStream({ start: (controller) => void this.links.add(controller) });
    return new Response(response.body.pipeThrough(link), response);
  };

  history = async () => (await this.fetch(`${this.url}/${this.id}/messages`)).json();
  cancel = () => this.fetch(`${this.url}/${this.id}/stop`, { method: "POST" });

  disconnect() {
    for (const link of this.links) link.error(new TypeError("network error"));
  }
}

class AiSdkPage extends Page {
  async open() {
    const state = {
      status: "ready",
      messages: await this.history(),
      pushMessage: (message) => (state.messages = [...state.messages, structuredClone(message)]),
      popMessage: () => (state.messages = state.messages.slice(0, -1)),
      replaceMessage: (index, message) => (state.messages = state.messages.with(index, structuredClone(message))),
      snapshot: (value) => structuredClone(value),
    };
    this.chat = new (class extends ai.AbstractChat {})({
      id: this.id,
      state,
      transport: new ai.DefaultChatTransport({ api: this.url, fetch: this.fetch }),
      sendAutomaticallyWhen: (chat) =>
        ai.lastAssistantMessageIsCompleteWithApprovalResponses(chat) ||
        ai.lastAssistantMessageIsCompleteWithToolCalls(chat),
      onToolCall: ({ toolCall: { toolName, toolCallId } }) => {
        if (toolName !== "locate") this.errors.push(`asked to run ${toolName}`);
        this.chat.addToolOutput({ tool: toolName, toolCallId, output: "Lisbon" });
      },
      onError: (error) => this.errors.push(error.message),
      onFinish: ({ finishReason }) => (this.ending = finishReason),
    });
  }

  get parts() {
    return this.chat.messages.flatMap((message) => message.parts);
  }

  send(text, image) {
    const files = image && [{ type: "file", mediaType: "image/png", url: `data:image/png;base64,${image}` }];
    this.chat.sendMessage({ text, files });
  }

  edit(index, text) {
    this.chat.sendMessage({ text, messageId: this.chat.messages.filter(({ role }) => role === "user")[index].id });
  }

  decide(approved, reason) {
    for (const { state, approval } of this.parts) {
      if (state === "approval-requested") this.chat.addToolApprovalResponse({ id: approval.id, approved, reason });
    }
  }

  regenerate = () => void this.chat.regenerate();
  reconnect = () => void this.chat.resumeStream();
  abort = () => this.chat.stop();

  async look() {
    const { messages, status } = this.chat;
    const asked = this.parts.filter(({ state }) => state === "approval-requested");
    const busy = ["submitted", "streaming"].includes(status);
    if (!busy && messages.length) await ai.validateUIMessages({ messages });
    const output = this.parts.findLast(({ type }) => type === "data-output")?.data;
    return { messages, busy, output, asked: asked.map(({ type, input }) => [type.slice("tool-".length), input]) };
  }
}

class AgUiPage extends Page {
  runs = 0;

  async open(withHistory = true) {
    const initialMessages = withHistory ? await this.history() : [];
    this.agent = new HttpAgent({ url: this.url, threadId: this.id, fetch: this.fetch, initialMessages });
  }

  async run(parameters = {}) {
    // The client runs nothing until each interrupt is answered.
    const resume = this.agent.pendingInterrupts.map(({ id }) => ({ interruptId: id, status: "cancelled" }));
    let pending = [];
    this.runs++;
    try {
      await this.agent.runAgent(
        { resume, ...parameters },
        {
          onRunErrorEvent: ({ event }) => void (event.code === "abort" || this.errors.push(event.message)),
          onRunFinishedEvent: ({ outcome, result, pendingToolCallIds }) => {
            [this.ending, this.output, pending] = [outcome, result, pendingToolCallIds ?? []];
          },
        },
      );
      for (const id of pending) this.agent.addMessage({ id: `to-${id}`, role: "tool", toolCallId: id, content: "Lisbon" });
      if (pending.length) await this.run();
    } catch (error) {
      this.errors.push(error.message);
    }
    this.runs--;
  }

  async send(text, image) {
    if (this.runs) await this.agent.detachActiveRun();
    const picture = { type: "image", source: { type: "data", value: image, mimeType: "image/png" } };
    const content = image ? [picture, { type: "text", text }] : text;
    this.agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
    this.run();
  }

  backTo(index) {
    const question = this.agent.messages.filter(({ role }) => role === "user").at(index);
    this.agent.setMessages(this.agent.messages.slice(0, this.agent.messages.indexOf(question) + 1));
    return this.agent.messages.at(-1);
  }

  edit(index, text) {
    this.backTo(index).content = text;
    this.run();
  }

  regenerate() {
    this.backTo(-1);
    this.run({ forwardedProps: { regenerate: true } });
  }

  decide(approved, reason, editedArgs) {
    const payload = { approved, reason, editedArgs };
    this.run({ resume: this.agent.pendingInterrupts.map(({ id }) => ({ interruptId: id, status: "resolved", payload })) });
  }

  reconnect = () => void this.run();
  abort = () => this.agent.abortRun();

  look() {
    const { messages, pendingInterrupts } = this.agent;
    const asked = pendingInterrupts.map(({ metadata }) => [metadata.name, metadata.input]);
    return { messages, busy: this.runs > 0, output: this.output, asked };
  }
}

const pages = [];
for await (const line of createInterface({ input: process.stdin })) {
  const [number, method, ...values] = JSON.parse(line);
  try {
    if (method === "new") pages[number] = new { "ai-sdk": AiSdkPage, "ag-ui": AgUiPage }[values[0]](values[1]);
    const page = pages[number];
    const value = method === "new" ? null : await page[method](...values);
    const { errors, ending, posts } = page;
    console.log(JSON.stringify(method === "look" ? { ...value, errors, ending, posts, warnings } : {}));
  } catch (error) {
    console.log(JSON.stringify({ thrown: `${error.stack} ${error.cause ?? ""}` }));
  }
  if (method === "new") warnings.length = 0;
}
process.exit();
