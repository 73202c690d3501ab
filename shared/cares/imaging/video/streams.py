"""Compressed video in a container or bare, decoded with PyAV one packet at a time."""

import heapq
from collections import deque
from collections.abc import Iterator
from fractions import Fraction
from functools import partial
from typing import TypeAlias

import av
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from PIL import Image

from cares.errors import InputError
from cares.imaging.video.samples import (
    Damage,
    End,
    Events,
    Position,
    Sample,
    check_video,
    is_due,
    unreadable,
)
from cares.imaging.video.slices import Slices
from cares.limits import MAX_VIDEO_PIXELS

#: FFmpeg also reads playlists, which would make it open other files and addresses.
_FORMATS = "mov,avi,mpegts,mpeg,matroska,mpegvideo,h264,hevc"
#: These give the times of packets in the order of decoding, and not when each frame is shown.
_UNORDERED = ("avi", "h264", "hevc")
#: Their clock may start again in mid-file, and they state no length.
_BROADCAST = ("mpegts", "mpeg", "mpegvideo", "h264", "hevc")
_TRANSPORT_PACKET_BYTES = (188, 192, 204)
#: In such a file a longer step is a new clock, and no pause.
_LONGEST_PAUSE = 60
#: A file may end this many seconds before its stated length: sound often runs on.
_SHORTFALL = 1
#: The caller gets a turn after this many packets.
_PACKETS_A_TURN = 50
#: Larger frames are screened with their shorter side reduced to this, which is still more than a model sees.
_SCREENED_SIDE = 540
#: Each holds a frame. With more of them than cores, decoding goes on while the last sample is judged.
_DECODING_THREADS = 8
_MICROSECOND = Fraction(1, 10**6)

Packet: TypeAlias = "av.Packet[av.VideoStream]"


class StreamReader:
    """`frames` is how many frames a DICOM header promises, and `cut` whether that file ends early."""

    timed = True

    def __init__(self, file: Slices, *, frames: int | None = None, cut: bool = False) -> None:
        self._file, self._frames = file, frames
        with self._open() as container:
            stream = _video_stream(container)
            self._format = container.format.name.partition(",")[0]
            self._frame_seconds = float(1 / (stream.guessed_rate or 25))
            self.seconds = _stated_seconds(container, stream, self._format)
            # A broadcast's length is only the difference of two clock readings.
            check_video(stream.width, stream.height, 0 if self._format in _BROADCAST else self.seconds)
        unaligned = self._format == "mpegts" and all(file.size % size for size in _TRANSPORT_PACKET_BYTES)
        self._cut = cut or unaligned

    def _open(self) -> InputContainer:
        self._file.seek(0)
        options = {"format_whitelist": _FORMATS, "protocol_whitelist": "none"}
        try:
            return av.open(
                self._file,
                "r",
                container_options=options,
                options={"max_pixels": str(MAX_VIDEO_PIXELS)},
                metadata_errors="ignore",
                buffer_size=2**18,
            )
        except av.FFmpegError as error:
            raise unreadable("its index or header is missing") from error
        finally:
            self._file.check()

    def events(self, after: Position | None = None) -> Events:
        with self._open() as container:
            stream = _video_stream(container)
            decoder = _Decoder(stream, self._format, after, self._frames, self._frame_seconds)
            clock = _Clock(stream, self._format, self._frame_seconds)
            count, cut = 0, self._cut
            try:
                for packet in container.demux(stream):
                    self._file.check()
                    if not packet.size:
                        continue
                    clock.set_time(packet)
                    check_video(0, 0, clock.end - _SHORTFALL)
                    if not after or count >= after.restart:
                        yield from decoder.decode(packet, count)
                    count += 1
                    if count % _PACKETS_A_TURN == 0:
                        yield None
            except av.FFmpegError:
                cut = True
            self._file.check()
            yield from decoder.flush()
        end = clock.end
        stated = 0 if self._format in _BROADCAST else self.seconds
        if self._frames and count:
            stated = max(stated, end * self._frames / count)
        if stated > end + _SHORTFALL:
            yield Damage(end)
            cut, end = True, stated
        yield End(end, cut)


def _video_stream(container: InputContainer) -> av.VideoStream:
    stream = container.streams.best("video")
    if not isinstance(stream, av.VideoStream) or stream.disposition & av.stream.Disposition.attached_pic:
        raise InputError("the file holds no video")
    if not stream.codec_context:
        raise InputError("the video's codec is not supported: use H.264, HEVC or MPEG-2")
    return stream


def _stated_seconds(container: InputContainer, stream: av.VideoStream, kind: str) -> float:
    # FFmpeg shortens a cut AVI's duration to fit the file, but keeps the header's count of frames.
    ticks = stream.frames if kind == "avi" and stream.frames else stream.duration
    if ticks and stream.time_base:
        return float(ticks * stream.time_base)
    return (container.duration or 0) / av.time_base


class _Clock:
    """Gives each packet a time in microseconds that starts at 0 and never starts again."""

    def __init__(self, stream: av.VideoStream, kind: str, frame_seconds: float) -> None:
        self._tick, self._frame_seconds = float(stream.time_base or 0), frame_seconds
        self._start, self._kind = (stream.start_time or 0) * self._tick, kind
        self._offset: float | None = None
        self._last_read = self._last_shown = 0.0
        #: When the last frame so far stops being shown.
        self.end = 0.0

    def set_time(self, packet: Packet) -> None:
        stamp = packet.dts if self._kind in _UNORDERED or packet.pts is None else packet.pts
        time = self.end
        if stamp is not None:
            shown, read = stamp * self._tick, (stamp if packet.dts is None else packet.dts) * self._tick
            if self._offset is None:
                # An edit list hides the frames before its start, which are decoded all the same.
                self._offset = -self._start if packet.is_discard else -shown
            elif self._kind in _BROADCAST and not -1 < read - self._last_read < _LONGEST_PAUSE:
                self._offset = self.end - shown
            time, self._last_read = shown + self._offset, read
        if not packet.is_discard:
            # MP4 gives durations in the order of decoding, so this one need not be this frame's own.
            self._last_shown = max(self._last_shown, time)
            self.end = self._last_shown + ((packet.duration or 0) * self._tick or self._frame_seconds)
        packet.pts, packet.dts, packet.time_base = round(time / _MICROSECOND), None, _MICROSECOND


class _Decoder:
    """Decodes every packet, and gives the frames that are due. After damage it waits for a key frame."""

    def __init__(
        self,
        stream: av.VideoStream,
        kind: str,
        after: Position | None,
        frames: int | None,
        frame_seconds: float,
    ) -> None:
        self._codec = stream.codec_context
        self._codec.thread_type, self._codec.thread_count = "AUTO", _DECODING_THREADS
        # By default a decoder paints over damage, and the frame would be screened as if it were whole.
        self._codec.options = {"err_detect": "explode", "max_pixels": str(MAX_VIDEO_PIXELS)}
        self._pixel_shape = min(max(float(stream.sample_aspect_ratio or 1), 0.5), 2)
        self._ordered, self._frames, self._frame_seconds = kind not in _UNORDERED, frames, frame_seconds
        self._reformatter = VideoReformatter()
        self._sampled = after.time if after else None
        self._shown: float | None = None
        self._damaged = False
        #: The times of packets whose frames have not come out, and of key frames with their packets' numbers.
        self._awaited: list[int] = []
        self._keys: deque[tuple[int, int]] = deque([(0, after.restart if after else 0)])
        self._key_shown = after.restart_shown if after else 0
        #: The times of packets that the container says are incomplete.
        self._incomplete: set[int] = set()

    def decode(self, packet: Packet, number: int) -> Iterator[Sample | Damage]:
        stamp = packet.pts or 0
        if not packet.is_discard:
            heapq.heappush(self._awaited, stamp)
        if packet.is_keyframe:
            self._keys.append((stamp, number))
        if packet.is_corrupt:
            self._incomplete.add(stamp)
        yield from self._send(packet)

    def flush(self) -> Iterator[Sample | Damage]:
        yield from self._send(None)
        if self._incomplete or (self._ordered and len(self._awaited) > 1):
            yield from self._damage()

    def _send(self, packet: "Packet | None") -> Iterator[Sample | Damage]:
        try:
            frames = self._codec.decode(packet)
        except av.FFmpegError:
            yield from self._damage()
            return
        for frame in frames:
            yield from self._take(frame)

    def _damage(self) -> Iterator[Damage]:
        if not self._damaged:
            self._damaged = True
            yield Damage(self._shown if self._shown is not None else self._sampled or 0)

    def _take(self, frame: av.VideoFrame) -> Iterator[Sample | Damage]:
        stamp, lost = self._stamp_of(frame)
        incomplete = {one for one in self._incomplete if one <= stamp}
        self._incomplete -= incomplete
        time = max(stamp / 10**6, 0)
        late_start = self._shown is None and self._sampled is None and lost and time > self._frame_seconds
        # One frame may come in two packets, a field in each. A reading may start before frames that it drops.
        if frame.is_corrupt or incomplete or late_start or (lost > 1 and self._shown is not None):
            yield from self._damage()
        if frame.key_frame and not frame.is_corrupt and frame.pts not in incomplete:
            self._damaged = False
        self._shown = time
        if frame.key_frame:
            self._key_shown = stamp
            while len(self._keys) > 1 and self._keys[1][0] <= (frame.pts or 0):
                self._keys.popleft()
        if not self._damaged and is_due(time, self._sampled):
            self._sampled = time
            number = min(round(time / self._frame_seconds) + 1, self._frames) if self._frames else None
            position = Position(time=time, restart=self._keys[0][1], restart_shown=self._key_shown)
            reduced = self._upright(frame, min(_SCREENED_SIDE / min(frame.width, frame.height), 1))
            yield Sample(position, reduced, partial(self._upright, frame), number)

    def _stamp_of(self, frame: av.VideoFrame) -> tuple[int, int]:
        """When the frame is shown, and how many packets before it gave no frame."""
        stamp, lost = frame.pts or 0, 0
        if self._ordered:
            while self._awaited and self._awaited[0] <= stamp:
                lost += heapq.heappop(self._awaited) < stamp
            return stamp, lost
        # Frames come out in the order of showing, so each takes the earliest time that is left.
        while frame.key_frame and self._awaited and self._awaited[0] < max(stamp, self._key_shown):
            heapq.heappop(self._awaited)
        return heapq.heappop(self._awaited) if self._awaited else stamp, 0

    def _upright(self, frame: av.VideoFrame, scale: float = 1) -> Image.Image:
        """As a player shows it: in square pixels, and turned."""
        width, height = round(frame.width * self._pixel_shape * scale), round(frame.height * scale)
        # The two fields of an interlaced frame were taken at different times, and would show as combs.
        rows, step = (frame.height, 2) if frame.interlaced_frame else (height, 1)
        pixels = self._reformatter.reformat(frame, width, rows, "rgb24", interpolation="AREA").to_ndarray()
        image = Image.fromarray(pixels[::step])
        if image.height != height:
            image = image.resize((width, height), Image.Resampling.BICUBIC)
        return image.rotate(frame.rotation, expand=True) if frame.rotation else image
