// Imports nothing, so that the kernel can listen without loading the library.

export interface DownloadProgress {
  update(receivedBytes: number): void;
  /** Called once, whether or not the download was complete. */
  finish(): void;
}

export type DownloadListener = (name: string, totalBytes: number) => DownloadProgress;

let listener: DownloadListener | undefined;

/** Sets the function that is told of each download. */
export function listenToDownloads(next: DownloadListener | undefined): void {
  listener = next;
}

export function announceDownload(name: string, totalBytes: number): DownloadProgress | undefined {
  return listener?.(name, totalBytes);
}
