export const ClockTypeId = Symbol()
