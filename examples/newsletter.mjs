// Makes a newsletter with one reader, and sends an issue:  node newsletter.mjs news@example.com ana@example.org

const api = `${process.env.POSTRIDER_URL ?? "http://127.0.0.1:8725"}/api/v1`;
const headers = { Authorization: `Bearer ${process.env.POSTRIDER_API_KEY}`, "Content-Type": "application/json" };

/**
 * @param {string} path
 * @param {object} body
 * @returns {Promise<{id: number, status: string}>}
 */
async function post(path, body) {
  const answer = await fetch(api + path, { method: "POST", headers, body: JSON.stringify(body) });
  if (!answer.ok) throw new Error(await answer.text());
  return answer.json();
}

const [from, email] = process.argv.slice(2);
const newsletter = await post("/newsletters", { name: "Example", from });
await post(`/newsletters/${newsletter.id}/subscribers`, { email });
const issue = await post(`/newsletters/${newsletter.id}/issues`, {
  subject: "The first issue",
  markdown: "Hello {{ first_name | default('there') }}, and **welcome**.",
});
console.log((await post(`/issues/${issue.id}/send`, {})).status);
