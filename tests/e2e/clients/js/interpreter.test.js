import assert from 'node:assert/strict'
import { after, test } from 'node:test'

import { Sandbox } from '@e2b/code-interpreter'

const sandbox = await Sandbox.create()
after(() => sandbox.kill())

test('state, errors and images', async () => {
  await sandbox.runCode('x = 6')
  assert.equal((await sandbox.runCode('x * 7')).text, '42')
  assert.equal((await sandbox.runCode('1 / 0')).error.name, 'ZeroDivisionError')
  const drawn = await sandbox.runCode('import matplotlib.pyplot as plt; plt.plot([1, x]); plt.show()')
  assert.equal(Buffer.from(drawn.results[0].png, 'base64').subarray(1, 4).toString(), 'PNG')
})

test('bash, and the list of contexts', async () => {
  assert.deepEqual((await sandbox.runCode('echo $PWD', { language: 'bash' })).logs.stdout, ['/home/user\n'])
  assert.deepEqual((await sandbox.listCodeContexts()).map((context) => context.language), ['python', 'bash'])
})
