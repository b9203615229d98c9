import type { ComponentChildren, RefObject, VNode } from "preact"
import { useLayoutEffect, useRef, useState } from "preact/hooks"

const blockSize = 25

interface Props<Row> {
  readonly label: string
  readonly rows: ReadonlyArray<Row>
  readonly show: (row: Row) => ComponentChildren
  /** The height in pixels of a row that has not been seen yet. */
  readonly guess: number
  /** What follows the last row. */
  readonly children: ComponentChildren
}

const Block = <Row,>(props: Props<Row> & { readonly from: number; readonly viewport: RefObject<HTMLElement> }) => {
  const { rows, from, show, guess, viewport } = props
  const element = useRef<HTMLDivElement>(null)
  const height = useRef(blockSize * guess)
  const isLast = from + blockSize >= rows.length
  const [near, setNear] = useState(isLast)
  useLayoutEffect(() => {
    const observer = new IntersectionObserver(
      (entries) => {
        for (const { isIntersecting, boundingClientRect } of entries) {
          height.current = boundingClientRect.height
          setNear(isIntersecting)
        }
      },
      { root: viewport.current, rootMargin: "1200px 0px" }
    )
    if (element.current) observer.observe(element.current)
    return () => observer.disconnect()
  }, [])
  const shown = near || isLast
  return (
    <div ref={element} style={{ height: shown ? "" : `${height.current}px` }}>
      {shown && rows.slice(from, from + blockSize).map(show)}
    </div>
  )
}

/**
 * Any number of rows, of which only those near the viewport are in the document: a block that is far away is an empty
 * box of its last height. It keeps to the end for as long as the reader leaves it there.
 */
export const Scroller = <Row,>(props: Props<Row>): VNode => {
  const viewport = useRef<HTMLDivElement>(null)
  const place = useRef({ atEnd: true, top: 0 })
  useLayoutEffect(() => {
    const box = viewport.current
    if (!box?.firstElementChild) return
    const observer = new ResizeObserver(() => {
      if (!place.current.atEnd) return
      box.scrollTop = box.scrollHeight
      place.current.top = box.scrollTop
    })
    observer.observe(box)
    observer.observe(box.firstElementChild)
    return () => observer.disconnect()
  }, [])
  const onScroll = ({ currentTarget: box }: { readonly currentTarget: HTMLElement }) => {
    const { atEnd, top } = place.current
    const distance = box.scrollHeight - box.scrollTop - box.clientHeight
    place.current = { atEnd: distance < 4 || (atEnd && box.scrollTop >= top), top: box.scrollTop }
  }
  return (
    <div class="scroller" ref={viewport} onScroll={onScroll} tabIndex={0} role="region" aria-label={props.label}>
      <div class="column">
        {Array.from({ length: Math.ceil(props.rows.length / blockSize) }, (_, index) => (
          <Block key={index} {...props} from={index * blockSize} viewport={viewport} />
        ))}
        <div key="after">{props.children}</div>
      </div>
    </div>
  )
}
