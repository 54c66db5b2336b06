#include "gateway/http/http2_session.h"

#include <algorithm>

#include <nghttp2/nghttp2.h>

#include "base/text.h"
#include "base/units.h"
#include "net/http/parser.h"

namespace airlock::gateway {
namespace {

constexpr uint32_t kMaxStreams = 128;
constexpr size_t kMaxQueuedFrames = 4096;
// They are only hints, so more than these can be dropped.
constexpr size_t kMaxWaitingInterims = 4;
constexpr size_t kBatchBytes = 64 * kKiB;
// A window bounds what is held for one stream, and so its speed over a long way. The guest is near.
constexpr uint32_t kGuestWindow = 256 * kKiB;
constexpr uint32_t kOriginWindow = 2 * kMiB;
// It opens again as bytes arrive, so that a stalled stream holds up no other.
constexpr int32_t kConnectionWindow = 16 * kMiB;
constexpr size_t kMaxHeldBytes = 192 * kMiB;

template <class Result>
Result verify(Result result) {
  if (result < 0) fail(Code::unreachable, "HTTP/2 failed: {}", nghttp2_strerror(static_cast<int>(result)));
  return result;
}

std::string_view text_of(const uint8_t* bytes, size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

// nghttp2 copies them.
std::vector<nghttp2_nv> pairs_of(const http::Headers& fields) {
  const auto bytes = [](const std::string& text) {
    return reinterpret_cast<uint8_t*>(const_cast<char*>(text.data()));
  };
  std::vector<nghttp2_nv> pairs;
  for (const auto& field : fields)
    pairs.push_back({bytes(field.name), bytes(field.value), field.name.size(), field.value.size(), 0});
  return pairs;
}

bool ends_stream(const nghttp2_frame* frame) {
  return (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
         (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
}

}  // namespace

// They only note what has happened. The coroutines that they wake run after nghttp2 has returned.
struct Http2Session::Callbacks {
  static Http2Session& self(void* context) { return *static_cast<Http2Session*>(context); }

  static StreamHandle find(void* context, int32_t id) {
    const auto found = self(context).streams_.find(id);
    return found != self(context).streams_.end() ? found->second : nullptr;
  }

  static void announce(void* context, const StreamHandle& stream) {
    if (self(context).role_ != Role::server) return;
    self(context).arrived_.push_back(stream);
    self(context).arrival_.notify_all();
  }

  static int begin_fields(nghttp2_session*, const nghttp2_frame* frame, void* context) {
    if (frame->hd.type != NGHTTP2_HEADERS || frame->headers.cat != NGHTTP2_HCAT_REQUEST) return 0;
    self(context).streams_[frame->hd.stream_id] =
        std::make_shared<Http2Stream>(Http2Stream{frame->hd.stream_id});
    return 0;
  }

  static int field(nghttp2_session*, const nghttp2_frame* frame, const uint8_t* name, size_t name_size,
                   const uint8_t* value, size_t value_size, uint8_t, void* context) {
    const auto stream = find(context, frame->hd.stream_id);
    if (!stream) return 0;
    stream->field_bytes += name_size + value_size;
    if (stream->field_bytes > http::kMaxHeadBytes || stream->fields.size() >= http::kMaxFields) {
      stream->failure = Error(Code::too_large, "the HTTP headers are too long, or too many");
      return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    stream->fields.add(text_of(name, name_size), trim(text_of(value, value_size)));
    return 0;
  }

  static int frame_received(nghttp2_session*, const nghttp2_frame* frame, void* context) {
    const auto stream = find(context, frame->hd.stream_id);
    if (!stream) return 0;
    if (frame->hd.type == NGHTTP2_HEADERS) {
      http::Headers fields = std::exchange(stream->fields, {});
      stream->field_bytes = 0;
      if (stream->head) {
        stream->trailers = std::move(fields);
      } else if (!fields.get(":status").value_or("").starts_with('1')) {
        stream->head = std::move(fields);
        stream->head_was_last = ends_stream(frame);
        announce(context, stream);
      } else if (stream->interim.size() < kMaxWaitingInterims) {
        stream->interim.push_back(std::move(fields));
      }
    }
    if (ends_stream(frame) && !stream->failure) stream->received_all = true;
    stream->changed.notify_all();
    return 0;
  }

  static int data(nghttp2_session* session, uint8_t, int32_t id, const uint8_t* bytes, size_t size,
                  void* context) {
    const auto stream = find(context, id);
    if (stream && !stream->failure) keep(self(context), *stream, text_of(bytes, size));
    return nghttp2_session_consume_connection(session, size);
  }

  static void keep(Http2Session& owner, Http2Stream& stream, std::string_view bytes) {
    if (owner.budget_.held > kMaxHeldBytes) {
      stream.failure = Error(Code::insufficient_resources, "too many of the sandbox's streams are stalled");
      nghttp2_submit_rst_stream(owner.session_.get(), 0, stream.id, NGHTTP2_ENHANCE_YOUR_CALM);
      return;
    }
    if (stream.inbox.empty() || stream.inbox.back().size() + bytes.size() > kBatchBytes)
      stream.inbox.emplace_back();
    stream.inbox.back() += bytes;
    owner.budget_.held += bytes.size();
    stream.changed.notify_all();
  }

  static int frame_sent(nghttp2_session*, const nghttp2_frame* frame, void* context) {
    if (const auto stream = find(context, frame->hd.stream_id); stream && ends_stream(frame)) {
      stream->sent_all = true;
      stream->changed.notify_all();
    }
    return 0;
  }

  static int frame_not_sent(nghttp2_session* session, const nghttp2_frame* frame, int, void*) {
    // nghttp2 closes a request's stream itself, which the origin has never heard of.
    if (frame->hd.type != NGHTTP2_HEADERS || frame->headers.cat == NGHTTP2_HCAT_REQUEST) return 0;
    return nghttp2_submit_rst_stream(session, 0, frame->hd.stream_id, NGHTTP2_INTERNAL_ERROR);
  }

  static int closed(nghttp2_session*, int32_t id, uint32_t code, void* context) {
    const auto stream = find(context, id);
    if (!stream) return 0;
    self(context).streams_.erase(id);
    if (code == NGHTTP2_REFUSED_STREAM) stream->refusal = Leg::Refusal::try_again;
    if (code == NGHTTP2_HTTP_1_1_REQUIRED) stream->refusal = Leg::Refusal::use_http1;
    const bool malformed = self(context).role_ == Role::server && !stream->head;
    self(context).end_stream(
        *stream, Error(malformed ? Code::invalid_request : Code::unreachable,
                       fmt::format("the HTTP/2 stream was reset: {}", nghttp2_http2_strerror(code))));
    if (malformed) announce(context, stream);
    return 0;
  }

  static ssize_t provide(nghttp2_session* session, int32_t id, uint8_t* buffer, size_t room, uint32_t* flags,
                         nghttp2_data_source*, void* context) {
    const auto stream = find(context, id);
    if (!stream) return NGHTTP2_ERR_DEFERRED;
    const size_t count = stream->outbox.copy(reinterpret_cast<char*>(buffer), room, stream->outbox_taken);
    stream->outbox_taken += count;
    if (stream->outbox_taken < stream->outbox.size()) return static_cast<ssize_t>(count);
    stream->changed.notify_all();
    if (!stream->last_words) return count > 0 ? static_cast<ssize_t>(count) : NGHTTP2_ERR_DEFERRED;
    *flags |= NGHTTP2_DATA_FLAG_EOF;
    if (const auto pairs = pairs_of(*stream->last_words); !pairs.empty()) {
      *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
      if (nghttp2_submit_trailer(session, id, pairs.data(), pairs.size()) != 0)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    return static_cast<ssize_t>(count);
  }

  static nghttp2_session* start(Http2Session& owner) {
    nghttp2_session_callbacks* callbacks = nullptr;
    verify(nghttp2_session_callbacks_new(&callbacks));
    const ScopeExit free_callbacks([&] { nghttp2_session_callbacks_del(callbacks); });
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, begin_fields);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, field);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, frame_received);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, data);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, frame_sent);
    nghttp2_session_callbacks_set_on_frame_not_send_callback(callbacks, frame_not_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, closed);
    nghttp2_option* options = nullptr;
    verify(nghttp2_option_new(&options));
    const ScopeExit free_options([&] { nghttp2_option_del(options); });
    nghttp2_option_set_no_auto_window_update(options, 1);
    nghttp2_option_set_no_closed_streams(options, 1);
    // As curl and browsers do, since real sites send such values.
    nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(options, 1);
    nghttp2_option_set_max_send_header_block_length(options, 2 * http::kMaxHeadBytes);
    nghttp2_session* session = nullptr;
    const auto create =
        owner.role_ == Role::server ? nghttp2_session_server_new2 : nghttp2_session_client_new2;
    verify(create(&session, callbacks, &owner, options));
    return session;
  }
};

Http2Session::Http2Session(std::shared_ptr<Stream> peer, Role role, Http2Budget& budget)
    : peer_(std::move(peer)),
      role_(role),
      budget_(budget),
      session_(Callbacks::start(*this), nghttp2_session_del) {
  const uint32_t window = role == Role::server ? kGuestWindow : kOriginWindow;
  const auto settings =
      std::to_array<nghttp2_settings_entry>({{NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, kMaxStreams},
                                             {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, window},
                                             {NGHTTP2_SETTINGS_ENABLE_PUSH, 0}});
  verify(nghttp2_submit_settings(session_.get(), 0, settings.data(), settings.size()));
  verify(nghttp2_session_set_local_window_size(session_.get(), 0, 0, kConnectionWindow));
}

Http2Session::~Http2Session() {
  for (const auto& stream : arrived_) release(*stream);
}

Task<> Http2Session::run() {
  std::optional<Error> error;
  const ScopeExit fail_the_rest([&] {
    close();
    const Error cause(Code::unreachable, error ? error->what() : "the HTTP/2 connection was closed");
    for (const auto& [id, stream] : std::exchange(streams_, {})) end_stream(*stream, cause);
    peer_.reset();
  });
  error = co_await attempt(
      discard_result(race(discard_result(race(read_frames(), write_frames())), closing_.wait())));
}

Task<> Http2Session::read_frames() {
  std::array<char, 16 * kKiB> buffer;
  while (const size_t count = co_await peer_->read_some(buffer)) {
    bytes_heard_ += count;
    verify(nghttp2_session_mem_recv(session_.get(), reinterpret_cast<const uint8_t*>(buffer.data()), count));
    if (nghttp2_session_get_outbound_queue_size(session_.get()) + arrived_.size() > kMaxQueuedFrames)
      fail(Code::unreachable, "the peer sends HTTP/2 frames faster than it reads the replies to them");
    has_output_.notify_all();
  }
}

Task<> Http2Session::write_frames() {
  for (;;) {
    std::string batch;
    const uint8_t* bytes = nullptr;
    while (const auto count =
               batch.size() < kBatchBytes ? verify(nghttp2_session_mem_send(session_.get(), &bytes)) : 0)
      batch += text_of(bytes, count);
    if (!batch.empty()) {
      // A peer that has stopped reading may still have a whole reply on its way.
      if (!co_await try_with_peer("write HTTP/2 frames", peer_->write(batch)))
        co_return co_await sleep_for(1s);
    } else if (nghttp2_session_want_read(session_.get()) == 0 &&
               nghttp2_session_want_write(session_.get()) == 0) {
      co_return;
    } else {
      co_await has_output_.wait();
    }
  }
}

void Http2Session::end_stream(Http2Stream& stream, std::optional<Error> failure) {
  stream.closed = true;
  if (!stream.failure && !(stream.received_all && stream.sent_all)) stream.failure = std::move(failure);
  stream.changed.notify_all();
}

Task<Http2Session::StreamHandle> Http2Session::accept() {
  while (arrived_.empty()) co_await arrival_.wait();
  StreamHandle stream = std::move(arrived_.front());
  arrived_.pop_front();
  co_return stream;
}

bool Http2Session::has_room() const {
  const uint32_t theirs =
      nghttp2_session_get_remote_settings(session_.get(), NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
  return is_open() && nghttp2_session_check_request_allowed(session_.get()) != 0 &&
         streams_.size() < std::min(theirs, 100U);
}

void Http2Session::send_head(const StreamHandle& stream, const http::Headers& fields, bool last) {
  if (!is_open()) fail(Code::unreachable, "the HTTP/2 connection was closed");
  const auto pairs = pairs_of(fields);
  const nghttp2_data_provider body{.read_callback = Callbacks::provide};
  if (role_ == Role::server) {
    verify(nghttp2_submit_response(session_.get(), stream->id, pairs.data(), pairs.size(),
                                   last ? nullptr : &body));
  } else {
    stream->id = verify(nghttp2_submit_request(session_.get(), nullptr, pairs.data(), pairs.size(),
                                               last ? nullptr : &body, nullptr));
    streams_[stream->id] = stream;
  }
  has_output_.notify_all();
}

void Http2Session::send_interim(const Http2Stream& stream, const http::Headers& fields) {
  nghttp2_submit_headers(session_.get(), 0, stream.id, nullptr, pairs_of(fields).data(), fields.size(),
                         nullptr);
  has_output_.notify_all();
}

void Http2Session::resume(const Http2Stream& stream) {
  // It fails if the stream was not waiting for data, which is as good.
  nghttp2_session_resume_data(session_.get(), stream.id);
  has_output_.notify_all();
}

std::string Http2Session::take_piece(Http2Stream& stream) {
  std::string piece = std::move(stream.inbox.front());
  stream.inbox.pop_front();
  budget_.held -= piece.size();
  nghttp2_session_consume_stream(session_.get(), stream.id, piece.size());
  has_output_.notify_all();
  return piece;
}

void Http2Session::release(Http2Stream& stream) {
  for (const auto& piece : std::exchange(stream.inbox, {})) budget_.held -= piece.size();
  has_output_.notify_all();
  if (streams_.erase(stream.id) == 0 || (stream.sent_all && stream.received_all)) return;
  const uint32_t unfinished = role_ == Role::client ? NGHTTP2_CANCEL : NGHTTP2_INTERNAL_ERROR;
  // A whole reply stands, and only asks the client to stop sending.
  const bool replied = role_ == Role::server && stream.sent_all;
  nghttp2_submit_rst_stream(session_.get(), 0, stream.id, replied ? NGHTTP2_NO_ERROR : unfinished);
}

}  // namespace airlock::gateway
