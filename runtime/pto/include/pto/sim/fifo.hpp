// The FIFO between a cube core and its vector cores: a ring in global memory, and two cross-core flags a direction.
#pragma once

namespace pto
{

enum TileSplitAxis : uint8_t { TILE_NO_SPLIT, TILE_UP_DOWN, TILE_LEFT_RIGHT, TILE_UP_DOWN_ODD, TILE_LEFT_RIGHT_ODD };
enum Direction : uint8_t { DIR_C2V = 1, DIR_V2C = 2, DIR_BOTH = 3 };
enum TSyncCVMode : uint8_t { CUBE_ALL_CORE_SYNC = 0, VEC_ALL_CORE_SYNC = 0, VEC_SUBCORES_SYNC = 1, CV_CORES_SYNC = 2 };

} // namespace pto

namespace ptoc_sim
{

// One core's end of a ring.
struct RingEnd {
    uint32_t tileIndex = 0;
    int64_t entryOffset = 0;
    int ready_flag = 0; // the next flag says that slots are free
    bool waits = true, signals = true;

    void setTileId(int index, int = 0) { tileIndex = static_cast<uint32_t>(index); }
    void setEntryOffset(int bytes) { entryOffset = bytes; }
    void setAllocateStatus(bool on) { waits = on; }
    void setWaitStatus(bool on) { waits = on; }
    void setRecordStatus(bool on) { signals = on; }
    void setFreeStatus(bool on) { signals = on; }
};

// A vector core's half of a slot begins so many elements into it. Of an odd split, core 0 has the larger half.
inline int64_t half_offset(pto::TileSplitAxis split, int64_t rows, int64_t columns)
{
    if (is_cube_pass || split == pto::TILE_NO_SPLIT || get_subblockid() == 0)
        return 0;
    const bool is_odd = split >= pto::TILE_UP_DOWN_ODD;
    return split == pto::TILE_UP_DOWN || split == pto::TILE_UP_DOWN_ODD ? (rows + is_odd) * columns : columns + is_odd;
}

inline int64_t slot_pitch(pto::TileSplitAxis split, int64_t columns)
{
    if (!is_cube_pass && split == pto::TILE_LEFT_RIGHT_ODD)
        return 2 * columns + (get_subblockid() ? 1 : -1);
    return !is_cube_pass && split == pto::TILE_LEFT_RIGHT ? 2 * columns : columns;
}

template <pto::TileSplitAxis Split, class T> auto view_of_slot(uint64_t slot, const T &tile)
{
    using Element = typename T::DType;
    using View = pto::GlobalTensor<Element, pto::Shape<1, 1, 1>, pto::Stride<1, 1, 1, pto::DYNAMIC, 1>>;
    const int64_t rows = tile.operand.valid_rows, columns = tile.operand.valid_columns;
    return View(reinterpret_cast<Element *>(slot) + half_offset(Split, rows, columns), {rows, columns},
                {slot_pitch(Split, columns)});
}

template <pto::TileSplitAxis Split, class G> void point_at_slot(uint64_t slot, G &tensor)
{
    tensor.operand.address = slot + half_offset(Split, tensor.GetShape(3), tensor.GetShape(4)) * sizeof *tensor.data();
}

} // namespace ptoc_sim

namespace pto
{

template <uint8_t FirstFlag, uint8_t Directions, uint32_t SlotBytes, uint32_t Slots, uint32_t LocalSlots = 2,
          bool IsNoSplit = false, bool HasUnitFlag = false>
class TPipe
{
  public:
    static_assert(!ptoc_sim::is_a5 || Slots == 0, "TPipe on A5 is not modelled by ptoc's simulator");
    static_assert(Directions >= DIR_C2V && Directions <= DIR_BOTH, "a TPipe is DIR_C2V, DIR_V2C or DIR_BOTH");
    static_assert(Slots > 0 && FirstFlag + (Directions == DIR_BOTH ? 3 : 1) < 16, "cross-core flags are 0 to 15");
    static constexpr STPhase store_phase = HasUnitFlag ? STPhase::Final : STPhase::Unspecified;
    static constexpr uint32_t SyncPeriod = Slots <= 2 ? Slots : Slots / 2;

    ptoc_sim::RingEnd prod, cons;

    // With both directions, the one towards the cube has the second ring and the second pair of flags.
    TPipe(void *ring, uint32_t vector_slots, uint32_t cube_slots, PTOC_HERE)
        : base(reinterpret_cast<uint64_t>(ring)), local_base(ptoc_sim::is_cube_pass ? cube_slots : vector_slots),
          declared_at(site)
    {
        prod.ready_flag = cons.ready_flag = FirstFlag;
        if constexpr (Directions == DIR_BOTH) {
            ptoc_sim::RingEnd &towards_cube = ptoc_sim::is_cube_pass ? cons : prod;
            towards_cube.ready_flag += 2;
            towards_cube.entryOffset = int64_t{Slots} * SlotBytes;
        }
    }
    TPipe(const TPipe &) = delete;
    TPipe &operator=(const TPipe &) = delete;

    // Takes the signals that no later item needed, so that the flag is left at zero.
    ~TPipe()
    {
        for (uint32_t pending = countPendingFreeCredits(prod.tileIndex); pending > 0; pending--)
            ptoc_pto_await(declared_at, PTOC_PIPE_S, prod.ready_flag + 1);
    }

    static constexpr uint32_t countPendingFreeCredits(uint32_t items)
    {
        uint32_t pending = items / SyncPeriod;
        for (uint32_t item = 0; item < items; item++)
            pending -= needs_free_slots(item);
        return pending;
    }

    uint64_t claim_slot(ptoc_sim::Site site)
    {
        if (prod.waits && needs_free_slots(prod.tileIndex))
            ptoc_pto_await(site, PTOC_PIPE_S, prod.ready_flag + 1);
        return next_slot(prod);
    }
    void publish_slot(ptoc_sim::Site site) const
    {
        if (prod.signals)
            ffts_cross_core_sync(ptoc_sim::is_cube_pass ? PIPE_FIX : PIPE_MTE3,
                                 getFFTSMsg(CV_CORES_SYNC, prod.ready_flag), site);
    }
    uint64_t receive_slot(ptoc_sim::Site site)
    {
        if (cons.waits)
            ptoc_pto_await(site, PTOC_PIPE_S, cons.ready_flag);
        return next_slot(cons);
    }
    void release_slot(ptoc_sim::Site site) const
    {
        if (cons.signals && cons.tileIndex % SyncPeriod == 0)
            ffts_cross_core_sync(PIPE_MTE2, getFFTSMsg(CV_CORES_SYNC, cons.ready_flag + 1), site);
    }
    uint64_t local_slot() const { return local_base + uint64_t{cons.tileIndex % LocalSlots} * SlotBytes; }

  private:
    static constexpr bool needs_free_slots(uint32_t item) { return item >= Slots && item % SyncPeriod == 0; }
    uint64_t next_slot(ptoc_sim::RingEnd &end) const
    {
        return base + end.entryOffset + uint64_t{end.tileIndex++ % Slots} * SlotBytes;
    }

    uint64_t base, local_base;
    ptoc_sim::Site declared_at;
};

template <class Pipe, class T, TileSplitAxis Split> ptoc_sim::IfTile<T> TPUSH(Pipe &pipe, T &tile, PTOC_EVENTS)
{
    auto slot = ptoc_sim::view_of_slot<Split>(pipe.claim_slot(site), tile);
    TSTORE<T::Loc == TileType::Acc ? Pipe::store_phase : STPhase::Unspecified>(slot, tile, site);
    pipe.publish_slot(site);
    return {site};
}

template <class Pipe, class T, TileSplitAxis Split> ptoc_sim::IfTile<T> TPOP(Pipe &pipe, T &tile, PTOC_EVENTS)
{
    TASSIGN(tile, pipe.local_slot());
    auto slot = ptoc_sim::view_of_slot<Split>(pipe.receive_slot(site), tile);
    TLOAD(tile, slot, site);
    pipe.release_slot(site);
    return {site};
}

// On A2/A3, popping a tile has already freed its slot.
template <class Pipe, TileSplitAxis Split = TILE_NO_SPLIT> RecordEvent TFREE(Pipe &, PTOC_EVENTS)
{
    return {site};
}

template <class Pipe, class G, TileSplitAxis Split> ptoc_sim::IfGlobal<G> TALLOC(Pipe &pipe, G &slot, PTOC_EVENTS)
{
    ptoc_sim::point_at_slot<Split>(pipe.claim_slot(site), slot);
    return {site};
}

template <class Pipe, class G, TileSplitAxis Split> ptoc_sim::IfGlobal<G> TPUSH(Pipe &pipe, G &, PTOC_EVENTS)
{
    pipe.publish_slot(site);
    return {site};
}

template <class Pipe, class G, TileSplitAxis Split> ptoc_sim::IfGlobal<G> TPOP(Pipe &pipe, G &slot, PTOC_EVENTS)
{
    ptoc_sim::point_at_slot<Split>(pipe.receive_slot(site), slot);
    return {site};
}

template <class Pipe, class G, TileSplitAxis Split> ptoc_sim::IfGlobal<G> TFREE(Pipe &pipe, G &, PTOC_EVENTS)
{
    pipe.release_slot(site);
    return {site};
}

} // namespace pto
