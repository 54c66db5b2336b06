import assert from 'node:assert/strict'
import { after, test } from 'node:test'

import { Sandbox } from 'e2b'

const sandbox = await Sandbox.create({ metadata: { 'sdk': 'java script&=%' }, envs: { GREETING: 'héllo' } })
after(() => sandbox.kill())

test('commands', async () => {
  assert.equal((await sandbox.commands.run('echo $GREETING $(whoami)')).stdout, 'héllo user\n')
  await assert.rejects(sandbox.commands.run('echo no >&2; exit 3'), { exitCode: 3, stderr: 'no\n' })
  const cat = await sandbox.commands.run('cat', { background: true, stdin: true })
  await sandbox.commands.sendStdin(cat.pid, 'fed')
  await sandbox.commands.closeStdin(cat.pid)
  assert.equal((await cat.wait()).stdout, 'fed')
})

test('a terminal', async () => {
  let seen = ''
  const shell = await sandbox.pty.create({ cols: 80, rows: 24, onData: (data) => { seen += Buffer.from(data) } })
  await sandbox.pty.resize(shell.pid, { cols: 101, rows: 33 })
  await sandbox.pty.sendInput(shell.pid, Buffer.from('stty size; exit\n'))
  await shell.wait()
  assert.match(seen, /33 101/)
})

test('files, a watch and a signed address', async () => {
  await sandbox.files.makeDir('watched')
  const { promise, resolve } = Promise.withResolvers()
  const watch = await sandbox.files.watchDir('watched', resolve)
  const bytes = Uint8Array.from({ length: 300_000 }, (_, index) => index % 251)
  await sandbox.files.write('watched/a b.bin', new Blob([bytes]).stream())
  assert.equal((await promise).name, 'a b.bin')
  await watch.stop()
  const reply = await fetch(await sandbox.downloadUrl('watched/a b.bin'))
  assert.deepEqual(new Uint8Array(await reply.arrayBuffer()), bytes)
})

test('listing, a pause and a fork', async () => {
  const listed = await Sandbox.list({ query: { metadata: { sdk: 'java script&=%' } } }).nextItems()
  assert.deepEqual(listed.map((each) => each.sandboxId), [sandbox.sandboxId])
  await sandbox.files.write('note', 'kept')
  await sandbox.pause()
  assert.equal(await sandbox.isRunning(), false)
  await sandbox.connect()
  const [child] = await sandbox.fork()
  assert.equal(await child.files.read('note'), 'kept')
  await child.kill()
  await assert.rejects(Sandbox.connect(child.sandboxId), /not found/i)
})
