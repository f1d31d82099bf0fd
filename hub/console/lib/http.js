// One HTTP request, with every failure turned into a message for the user.

export class ApiError extends Error {
  /**
   * @param {number} status 0 if there was no answer.
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * @param {string} path Under `/api/`.
 * @param {RequestInit} options
 */
export async function send(path, options) {
  const response = await fetch(`api/${path}`, options).catch(() => {
    throw new ApiError(0, "The Hub did not answer. Check that it is running, and try again.");
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  const message = body?.error?.message ?? `The Hub answered with status ${response.status}.`;
  throw new ApiError(response.status, message);
}
