// The box has no memory to shrink a picture in, so the page does it.

/** The largest image that the box shows to a model, and about the most that a model resolves. */
const [BYTES_MAX, PIXELS] = [3.75 * 2 ** 20, 2000];

/** For a picture that the model would not be shown, if this browser can read it. @param {File} file */
export async function smallCopy(file) {
  if (!file.type.startsWith('image/') || (file.size <= BYTES_MAX && /png|jpeg|gif|webp|svg/.test(file.type))) return;
  const picture = await createImageBitmap(file).catch(() => {});
  if (!picture) return;
  const scale = Math.min(1, PIXELS / Math.max(picture.width, picture.height));
  const canvas = new OffscreenCanvas(Math.round(picture.width * scale) || 1, Math.round(picture.height * scale) || 1);
  const context = /** @type {OffscreenCanvasRenderingContext2D} */ (canvas.getContext('2d'));
  // JPEG has no transparency.
  context.fillStyle = 'white';
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.drawImage(picture, 0, 0, canvas.width, canvas.height);
  const small = await canvas.convertToBlob({ type: 'image/jpeg', quality: 0.85 });
  if (small.size <= BYTES_MAX)
    return new File([small], `${file.name.replace(/\.\w+$/, '')} (small).jpg`, { type: small.type });
}
