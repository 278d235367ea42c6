// What `npm start` and `npm test` do first. It is a script so that npm gets the environment of `node()`.
import { node } from "./checkout.js";

node(process.env.npm_execpath, "install", "--include=dev");
