/** The lines that a front end is left showing after a cell's IOPub messages. */
export function shownBy(messages) {
  let outputs = [];
  let isClearWaiting = false;
  const byId = new Map();
  for (const { header, content } of messages) {
    const type = header.msg_type;
    if (type === "clear_output") {
      isClearWaiting = content.wait;
      if (!content.wait) outputs = [];
    } else if (type === "update_display_data") {
      Object.assign(byId.get(content.transient.display_id) ?? {}, { text: `${content.data["text/plain"]}\n` });
    } else if (type === "stream" || type === "display_data") {
      if (isClearWaiting) [outputs, isClearWaiting] = [[], false];
      outputs.push({ text: content.text ?? `${content.data["text/plain"]}\n` });
      byId.set(content.transient?.display_id, outputs.at(-1));
    }
  }
  return outputs
    .map(({ text }) => text)
    .join("")
    .split("\n")
    .slice(0, -1);
}
