// npm's oauth2-mock-server. It prints its issuer, and reads the claims of whoever signs in from a file.
import { readFileSync } from "node:fs";

import { OAuth2Server } from "oauth2-mock-server";

const [certificate, key, claimsFile] = process.argv.slice(2);
const wanted = () => JSON.parse(readFileSync(claimsFile, "utf8"));
const server = new OAuth2Server(key, certificate);
await server.issuer.keys.generate("RS256");
server.service.on("beforeTokenSigning", (token) => Object.assign(token.payload, wanted().token));
server.service.on("beforeUserinfo", (reply) => Object.assign(reply.body, wanted().userinfo));
server.service.on("beforeResponse", (reply, request) => {
  if (request.headers.authorization !== `Basic ${btoa("console:client-secret")}` || !request.body.code_verifier)
    Object.assign(reply, { statusCode: 401, body: { error: "invalid_client" } });
});
await server.start(0, "127.0.0.1");
console.log(server.issuer.url);
