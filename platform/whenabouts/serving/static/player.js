// The one player that all views share, with its timeline.

import { $, bar, clock, videoOf, videoUrl } from "./common.js";

const video = $("video");
const speed = $("#speed");
const STEP_SECONDS = 2;
const FINE_SECONDS = 0.1;
let shown = null;
let marks = [];
let wantedStart = null;
let stopAt = null;

const duration = () => (Number.isFinite(video.duration) ? video.duration : videoOf(shown ?? "")?.duration);

/** The time on show, or null while there is no picture to label. */
export const now = () => (video.readyState && $("#unplayable").hidden ? Math.round(1000 * video.currentTime) / 1000 : null);

export function open(id) {
  stopAt = wantedStart = null;
  if (id === shown && !video.error) return;
  shown = id;
  $("#video-name").textContent = id;
  if (videoOf(id)?.has_file) {
    complain("");
    video.src = videoUrl(id);
  } else {
    complain("This video's file is not in the folder given as --videos.");
    video.removeAttribute("src");
    video.load();
  }
}

export function seek(seconds) {
  stopAt = null;
  if (video.readyState) video.currentTime = Math.max(0, seconds);
  else wantedStart = seconds;
}

/** Plays just that stretch. */
export function play(id, start, end) {
  open(id);
  seek(start);
  stopAt = end;
  resume();
}

export const pause = () => video.pause();

/** Each mark is [start, end, class]. */
export function mark(all) {
  marks = all;
  const seconds = duration();
  $("#marks").replaceChildren(...(seconds ? marks.map(([start, end, kind]) => bar(start, end, seconds, kind)) : []));
}

export const keys = {
  " ": () => (video.paused ? resume() : video.pause()),
  arrowleft: (isFine) => seek(video.currentTime - (isFine ? FINE_SECONDS : STEP_SECONDS)),
  arrowright: (isFine) => seek(video.currentTime + (isFine ? FINE_SECONDS : STEP_SECONDS)),
  "-": () => shiftSpeed(-1),
  "+": () => shiftSpeed(1),
  "=": () => shiftSpeed(1),
};

// A refusal to play is told by the error event, and an interrupted start is no fault.
const resume = () => video.play().catch(() => {});

function shiftSpeed(steps) {
  speed.selectedIndex = Math.min(Math.max(speed.selectedIndex + steps, 0), speed.length - 1);
  video.playbackRate = video.defaultPlaybackRate = Number(speed.value);
}

function complain(message) {
  $("#unplayable").textContent = message;
  $("#unplayable").hidden = !message;
}

function cannotPlay() {
  complain(`This browser cannot play ${shown}. Convert it to an MP4 file with H.264, or try another browser.`);
}

function follow() {
  if (stopAt !== null && wantedStart === null && video.readyState && video.currentTime >= stopAt) {
    video.pause();
    seek(stopAt);
  }
  $("#playhead").style.left = `${(100 * video.currentTime) / (duration() || Infinity)}%`;
  $("#clock").textContent = duration() ? `${clock(video.currentTime)} / ${clock(duration())}` : "";
}

// timeupdate comes four times a second, which at 4× is a second of video.
function followEachFrame() {
  follow();
  if (!video.paused) requestAnimationFrame(followEachFrame);
}

video.addEventListener("loadedmetadata", () => {
  if (!video.videoWidth) cannotPlay(); // Only its sound is understood.
  if (wantedStart !== null) video.currentTime = wantedStart;
  wantedStart = null;
  mark(marks);
  follow();
});
video.addEventListener("error", () => {
  fetch("health").then(cannotPlay, () => complain("The server does not answer, so the video cannot be loaded."));
});
video.addEventListener("play", followEachFrame);
video.addEventListener("timeupdate", follow);
video.addEventListener("focus", () => video.blur()); // Its own controls would take the page's keys.
speed.addEventListener("change", () => shiftSpeed(0));
$("#timeline").addEventListener("click", (event) => {
  const { left, width } = event.currentTarget.getBoundingClientRect();
  if (duration()) seek(((event.clientX - left) / width) * duration());
});
