import { describe, it } from "vitest"
import { isInHistory } from "./history.js"
import { type Release, releases } from "./releases.js"

/** One suite for each release. No installation can give a clone its history, so this skips even under `.ci/run`. */
export const describeReleases = (title: string, suite: (release: Release) => void) => {
  for (const release of releases) {
    if (isInHistory(release)) describe(`${release.commit}: ${title}`, () => suite(release))
    else it.skip(`${release.commit}: ${title} (needs that commit in git's history)`)
  }
}
